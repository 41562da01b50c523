// The form that enrolls a voice, from the microphone or from a file.
import { path } from "./connection.js";
import { confirm } from "./dialogs.js";
import { mount, onSubmit, put, say } from "./dom.js";
import { seconds } from "./formats.js";
import { Recording } from "./microphone.js";
import { complain } from "./problems.js";
import { weakness } from "./speaker.js";

const INTRODUCTION = "Talk for about ten seconds, in your usual voice. Any words will do.";
const KEEP_TALKING = "Keep talking. The recording stops when the ring is full.";
const NO_SPEECH = "No speech is heard yet. Check which microphone the browser uses.";
const WEAKNESSES = {
  Short: " There is little speech, so they may often be left undecided. Add another recording.",
  Noisy: " The recording is noisy, so they may often be left undecided. Add a quieter one.",
};
const QUIET_PACKETS = 40;
const FULL_RING_SECONDS = 7;

/** Puts the form in `place`, and returns its first field. `onEnrolled` gets each speaker who is stored. */
export function mountEnrollment(scope, place, onEnrolled) {
  const $ = mount(place, "enroll-form");
  const note = $("enroll-note");
  let recording;

  const asTyped = () => ({ name: $("enroll-name").value.trim(), consent: $("enroll-consent").value.trim() || null, mode: "new" });

  function showRing(progress, speechSeconds, tone = "") {
    $("ring").ariaValueNow = Math.round(100 * progress);
    $("ring").style.setProperty("--done", 100 * progress);
    $("ring").dataset.tone = tone;
    put($("ring-seconds"), seconds(speechSeconds));
  }

  /** While it records or saves, the form stays about one person. */
  function showState(state) {
    $("enroll-name").readOnly = $("enroll-consent").readOnly = $("enroll-choose").disabled = state !== "idle";
    $("enroll-button").disabled = state === "saving";
    put($("enroll-button"), state === "recording" ? "Cancel" : "Record");
  }

  function clear() {
    showRing(0, 0);
    say(note, INTRODUCTION);
  }

  /** `job` is {name, consent, mode}, and for an upload `file` and `channel`. */
  function run(job) {
    clear();
    if (job.file) upload(job);
    else record(job);
  }

  function record(job) {
    let packets = 0;
    const onEvent = (event) => {
      if (event.event !== "progress") return finish(job, event);
      if (recording.ending) return;
      const advice = ++packets > QUIET_PACKETS && !event.speech_seconds ? NO_SPEECH : event.advice;
      showRing(event.progress, event.speech_seconds);
      say(note, advice ?? KEEP_TALKING, advice && "warn");
      if (event.progress < 1) return;
      showState("saving");
      say(note, "Saving…");
      recording.end();
    };
    const onLevel = (peak) => $("ring").style.setProperty("--level", peak && 0.6 + 0.4 * Math.sqrt(peak));
    showState("recording");
    say(note, "Waiting for the microphone.");
    recording = new Recording(scope, "enrollments", { enroll: job.name, mode: job.mode, consent: job.consent }, onEvent, onLevel);
  }

  async function upload(job) {
    const { name, file, ...query } = job;
    showState("saving");
    say(note, `Listening to ${file.name}…`);
    const options = { body: file, query: { ...query, filename: file.name } };
    finish(job, await scope.ask("POST", path`speakers/${name}`, options).catch((problem) => problem));
  }

  function finish(job, outcome) {
    showState("idle");
    if (outcome.event === "error") {
      showRing(0, 0);
      return complain(note, outcome, waysOut(job, outcome.code));
    }
    const alike = outcome.lookalikes?.length ? ` This voice also matches ${outcome.lookalikes.slice(0, 5).join(", ")}.` : "";
    const cautions = (WEAKNESSES[weakness(outcome)] ?? "") + alike;
    const tone = cautions ? "warn" : "good";
    showRing(Math.min(1, outcome.speech_seconds / FULL_RING_SECONDS), outcome.speech_seconds, tone);
    say(note, `${outcome.name} is enrolled.${cautions}`, tone);
    onEnrolled(outcome);
  }

  function waysOut(job, code) {
    const again = (changes) => () => run({ ...job, ...changes });
    if (code === "two_voices") return { Left: again({ channel: 1 }), Right: again({ channel: 2 }) };
    if (code !== "already_enrolled") return {};
    const consequence = "Once the new recording is accepted, their stored speech and consent reference are erased.";
    const warning = { question: `Replace the voice of ${job.name}?`, consequence, verb: "Replace" };
    return { "Add to it": again({ mode: "add" }), "Replace it": () => confirm(scope, warning, again({ mode: "replace" })) };
  }

  onSubmit($("enroll"), () => (recording?.over === false ? recording.stop() : run(asTyped())));
  $("enroll-choose").addEventListener("click", () => $("enroll").reportValidity() && $("enroll-file").click());
  $("enroll-file").addEventListener("change", ({ target }) => {
    const [file] = target.files;
    target.value = "";
    if (file) run({ ...asTyped(), file });
  });
  for (const field of [$("enroll-name"), $("enroll-consent")]) field.addEventListener("input", clear);
  clear();
  return $("enroll-name");
}
