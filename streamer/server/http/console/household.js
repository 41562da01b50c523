// The household: enrolling through the voice satellites, and saying whose the commands were that named no one.
import { path } from "./connection.js";
import { confirm } from "./dialogs.js";
import { html, onSubmit, prose, put, say } from "./dom.js";
import { clock, counted, seconds } from "./formats.js";
import { putRows } from "./lists.js";
import { complain, explain } from "./problems.js";

export const title = "Household";

export function enter(scope, $) {
  const refresh = scope.watch(() => ["household"], show, { live: true });
  let membersShownFor;

  function show(household, problem) {
    complain($("household-problem"), problem);
    $("household").classList.toggle("stale", Boolean(problem));
    if (problem) return;
    const { groups, enrollment } = household;
    $("household").hidden = groups.length === 0;
    $("household-absent").hidden = groups.length > 0;
    showEnrollment(enrollment);
    showUnnamed(household);
    const stage = `${groups} ${enrollment?.status}`;
    if (groups.length > 0 && stage !== membersShownFor) offerMembers(groups[0]);
    membersShownFor = stage;
  }

  async function offerMembers(group) {
    const page = await scope.ask("GET", "speakers", { query: { group } }).catch(() => ({ speakers: [] }));
    put($("members"), page.speakers.map(({ name }) => new Option(name)));
  }

  function showEnrollment(enrollment) {
    const { status, progress = 0, speech_seconds: heard = 0, commands = 0 } = enrollment ?? {};
    $("member-start").disabled = status === "listening" || status === "saving";
    $("member-cancel").hidden = status !== "listening";
    $("member-progress").value = progress;
    put($("member-heard"), `${seconds(heard)} of speech from ${counted(commands, "command")}`);
    say($("member-status"), ...(enrollment ? statusInWords(enrollment) : [""]));
  }

  function showUnnamed({ unnamed, keep_unnamed_seconds: kept }) {
    const off = "Commands are not kept. To assign them to members here, set `household.keep_unnamed_seconds`.";
    $("unnamed-empty").hidden = unnamed.length > 0;
    put($("unnamed-empty"), kept ? `Commands that name no one stay here for ${kept} s, in memory only.` : prose(off));
    $("unnamed-rows").parentElement.hidden = $("assign").hidden = unnamed.length === 0;
    putRows($("unnamed-rows"), unnamed.map((command) => [command.call_id, cells(command)]));
  }

  function cells({ call_id: id, text, heard_at: heardAt, speech_seconds: speech }) {
    const forget = () => change($("assign-note"), "DELETE", path`household/unnamed/${id}`);
    return [
      html("label", { class: "choice" }, html("input", { type: "checkbox", value: id }), text || "No transcript"),
      html("span", { class: "muted" }, `${clock(heardAt)} · ${seconds(speech)}`),
      html("button", { class: "quiet", "aria-label": `Forget the command of ${clock(heardAt)}`, click: forget }, "Forget"),
    ];
  }

  /** The answer, or undefined after a refusal, for which `waysOut` may have buttons. */
  async function change(note, method, route, body, waysOut = () => ({})) {
    say(note, "");
    const asking = scope.ask(method, route, { body: body && JSON.stringify(body) });
    const answer = await asking.catch((problem) => complain(note, problem, waysOut(problem.code)));
    refresh();
    return answer;
  }

  function start(name, mode) {
    const consequence = "Once the new commands are accepted, their stored speech and consent reference are erased.";
    const warning = { question: `Replace the voice of ${name}?`, consequence, verb: "Replace" };
    const offers = { "Add to it": () => start(name, "add"), "Replace it": () => confirm(scope, warning, () => start(name, "replace")) };
    change($("member-note"), "POST", "household/enrollment", { name, mode }, (code) => (code === "already_enrolled" ? offers : {}));
  }

  onSubmit($("member"), () => start($("member-name").value.trim(), "new"));
  $("member-cancel").addEventListener("click", () => change($("member-note"), "DELETE", "household/enrollment"));
  onSubmit($("assign"), async () => {
    const chosen = [...$("unnamed-rows").querySelectorAll(":checked")].map((box) => box.value);
    if (chosen.length === 0) return say($("assign-note"), "Tick the commands that this member gave.", "warn");
    const body = { name: $("assign-name").value.trim(), call_ids: chosen };
    $("assign-button").disabled = true;
    const speaker = await change($("assign-note"), "POST", "household/assignments", body);
    $("assign-button").disabled = false;
    if (speaker) say($("assign-note"), `${speaker.name} now has ${seconds(speaker.speech_seconds)} of speech.`, "good");
  });
}

/** Words and their tone. */
function statusInWords({ name, status, advice, error }) {
  if (status === "failed") return [[`${name} is not enrolled. `, explain(error)], "bad"];
  if (status === "enrolled") return [`${name} is enrolled.`, "good"];
  if (status === "cancelled") return ["Cancelled, so nothing is stored.", "plain"];
  if (status === "saving") return ["Saving…", "plain"];
  return advice ? [advice, "warn"] : [`Listening for ${name}. Say the wake word and a long command, until the bar is full.`, "plain"];
}
