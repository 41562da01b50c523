// One speaker in detail: their enrollment, their lock, their groups and their recordings.
import { path } from "./connection.js";
import { confirm, openDialog } from "./dialogs.js";
import { badge, holdOff, html, onSubmit, put, putFacts, say } from "./dom.js";
import { count, day, moment, seconds } from "./formats.js";
import { putRows } from "./lists.js";
import { complain } from "./problems.js";

// Enrollment refuses what is unfit. These mark what would still gain from another recording.
const AMPLE = { seconds: 6.5, snrDb: 15 };

/** "Short", "Noisy" or null. */
export const weakness = ({ speech_seconds: length, snr_db: snr }) =>
  length < AMPLE.seconds ? "Short" : snr != null && snr < AMPLE.snrDb ? "Noisy" : null;

export const quality = (speaker) => badge(weakness(speaker) ?? "Good", weakness(speaker) ? "warn" : "good");

export const measures = ({ speech_seconds: length, snr_db: snr }) => seconds(length) + (snr == null ? "" : ` · SNR ${snr.toFixed(0)} dB`);

export function groupChip(speaker, group, tag = "span", more = {}) {
  const watched = speaker.watchlists.includes(group);
  return html(tag, { class: "chip", "data-tone": watched ? "warn" : null, ...more }, group, watched && " · watch list");
}

/** Returns the dialog's scope. */
export function openSpeaker(parent, name) {
  const [scope, $] = openDialog(parent, "speaker-dialog", name);
  const news = {};

  async function change(method, route) {
    complain($("speaker-outcome"), null);
    try {
      await scope.ask(method, route);
      $("join").reset();
    } catch (problem) {
      complain($("speaker-outcome"), problem);
    }
    for (const refresh of refreshers) refresh();
  }

  function removable(speaker, group) {
    const click = () => change("DELETE", path`groups/${group}/members/${name}`);
    const chip = groupChip(speaker, group, "button", { click, "aria-label": `Remove from ${group}` });
    chip.append(" ×");
    return chip;
  }

  function removeRecording(number) {
    const consequence = "It is erased, and the voiceprint is made again without it. Their open calls end. This cannot be undone.";
    confirm(scope, { question: `Remove recording ${number} of ${name}?`, consequence, verb: "Remove" }, () =>
      change("DELETE", path`speakers/${name}/recordings/${number}`),
    );
  }

  function recordingCells({ number, recorded_at: at, call_id: call, ...recording }, isFirst) {
    const remove = { class: "quiet", "aria-label": `Remove recording ${number}`, click: () => removeRecording(number) };
    return [
      [`${number}. ${moment(at)}`, html("small", {}, measures(recording), call && ` · from the call ${call}`)],
      isFirst ? html("small", {}, "Enrollment") : html("button", remove, "Remove"),
    ];
  }

  /** Nothing is drawn until both answers are in, or the second would move the controls under a finger. */
  const receive = (part) => (answer, problem) => {
    news[part] = { answer, problem };
    const { speaker, list } = news;
    if (speaker && list) show(speaker.answer, list.answer?.recordings, speaker.problem ?? list.problem);
  };

  function show(speaker, recordings, problem) {
    complain($("speaker-problem"), problem);
    $("speaker-details").hidden = Boolean(problem);
    if (problem) return;
    putFacts($("speaker-facts"), {
      Quality: quality(speaker),
      Speech: seconds(speaker.speech_seconds),
      "Signal to noise": speaker.snr_db == null ? null : `${speaker.snr_db.toFixed(0)} dB`,
      Enrolled: day(speaker.enrolled_at),
      Consent: speaker.consent ?? "None recorded",
      "Failed or open tries": count(speaker.attempts),
    });
    const unlock = { Unlock: () => change("POST", path`speakers/${name}/unlock`) };
    if (speaker.locked) say($("speaker-lock"), `Locked until ${moment(speaker.locked_until)}.`, "warn", unlock);
    else say($("speaker-lock"), "");
    const chips = speaker.groups.map((group) => removable(speaker, group));
    put($("speaker-groups"), chips.length ? chips : html("span", { class: "muted" }, "None"));
    putRows($("speaker-recordings"), recordings.map((each, index) => [String(each.number), recordingCells(each, index === 0)]));
    holdOff($("speaker-controls"));
  }

  const suggest = (list) => put($("join-groups"), list?.groups.map((group) => html("option", { value: group.name })));
  const refreshers = [
    scope.watch(() => [path`speakers/${name}`], receive("speaker")),
    scope.watch(() => [path`speakers/${name}/recordings`], receive("list")),
    scope.watch(() => ["groups"], suggest),
  ];
  for (const view of ["audit", "opt-outs"]) $(`speaker-${view}`).href = `#${view}?${new URLSearchParams({ name })}`;
  onSubmit($("join"), () => change("PUT", path`groups/${$("join-group").value.trim()}/members/${name}`));
  return scope;
}
