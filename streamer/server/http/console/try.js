// Try it: enroll a voice, then watch a claim being judged.
import { scoreChart } from "./charts.js";
import { path } from "./connection.js";
import { html, onSubmit, put, say } from "./dom.js";
import { mountEnrollment } from "./enroll.js";
import { counted, moment, score, seconds } from "./formats.js";
import { Recording } from "./microphone.js";
import { complain } from "./problems.js";
import { asKnown, nextStep, reason, verdictBadge } from "./verdicts.js";

export const title = "Try it";

export function enter(scope, $) {
  const field = $("verify-name");
  let attempt, recording, drawChart;

  /** All that the card shows belongs to one try under one name. */
  function reset() {
    attempt?.end();
    attempt = scope.child();
    for (const id of ["verify-verdict", "verify-facts"]) put($(id));
    say($("verify-note"), "Claim your own name, then someone else's.");
    say($("verify-lock"), "");
    chart({ trace: [] });
    showListening(false);
  }

  function showListening(listening) {
    field.readOnly = listening;
    put($("verify-button"), listening ? "Stop" : "Talk");
  }

  function chart(call) {
    drawChart = () => scoreChart($("verify-chart"), call);
    drawChart();
  }

  /** The socket tells the verdict first. Polling adds the chart, and proves that a silent socket's verdict still holds. */
  function talk(name) {
    const polling = attempt.child();
    let heard, polled, problem;
    const draw = () => {
      const pollIsAhead = polled && (!heard || (heard.live && (!polled.live || polled.seconds > heard.seconds)));
      const call = pollIsAhead ? polled : heard;
      if (call) showVerdict($, asKnown(call, problem));
      if (polled) chart(asKnown(polled, problem ?? (heard?.event === "error" && heard)));
    };
    const onPoll = (...news) => {
      [polled, problem] = news;
      if (polled?.live === false) polling.end();
      draw();
    };
    const onEvent = (event) => {
      if (event.event === "ready") {
        return polling.watch(() => [path`calls/${event.call_id}`, { trace: true }], onPoll, { live: true });
      }
      heard = { ...event, live: !recording.over };
      draw();
      if (event.verdict === "reject") recording.end();
      if (heard.live) return;
      showListening(false);
      if (event.verdict !== "accept") warnOfLock(attempt, $("verify-lock"), name);
    };
    showListening(true);
    say($("verify-note"), "Waiting for the microphone.");
    recording = new Recording(attempt, "calls", { claim: name }, onEvent);
  }

  const suggest = (page) => put($("verify-names"), page?.speakers.map(({ name }) => html("option", { value: name })));
  const refreshNames = scope.watch(() => ["speakers", { search: field.value, limit: 20 }], suggest);
  field.addEventListener("input", () => {
    reset();
    refreshNames();
  });
  onSubmit($("verify"), () => {
    if (recording?.over === false) return recording.stop();
    reset();
    talk(field.value.trim());
  });
  mountEnrollment(scope, $("enroll-place"), ({ name }) => {
    field.value = name;
    reset();
    $("verify-button").focus();
  });
  reset();
  const resizing = new ResizeObserver(() => drawChart());
  resizing.observe($("verify-chart"));
  scope.onEnd(() => resizing.disconnect());
}

function showVerdict($, call) {
  const measured = call.llr != null && !call.doubt;
  put($("verify-verdict"), verdictBadge(call));
  put($("verify-facts"), measured && `Score ${score(call.llr)} after ${seconds(call.speech_seconds)} of speech`);
  if (call.event === "error") complain($("verify-note"), call);
  else if (call.live && call.reason === "no_speech" && !call.doubt) say($("verify-note"), "Listening. Say anything.");
  else say($("verify-note"), [reason(call), ". ", nextStep(call)], call.doubt && "warn");
}

/** Every try that is not accepted counts toward the attempt limit, even a silent one. */
function warnOfLock(scope, note, name) {
  const unlock = () => scope.ask("POST", path`speakers/${name}/unlock`).then(refresh, (problem) => complain(note, problem));
  const refresh = scope.watch(() => [path`speakers/${name}`], (speaker, problem) => {
    if (problem || !speaker.attempts || speaker.attempts_left === null) return say(note, "");
    if (speaker.locked) return say(note, `${name} is locked until ${moment(speaker.locked_until)}.`, "warn", { Unlock: unlock });
    const left = counted(speaker.attempts_left, "more try that is", "more tries that are");
    say(note, `After ${left} not accepted, ${name} is locked for a while.`, "warn");
  });
}
