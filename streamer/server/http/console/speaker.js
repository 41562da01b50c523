// One speaker in detail: their enrollment, their lock and their groups.
import { path } from "./connection.js";
import { openDialog } from "./dialogs.js";
import { badge, holdOff, html, onSubmit, put, putFacts, say } from "./dom.js";
import { count, day, moment, seconds } from "./formats.js";
import { complain } from "./problems.js";

// Enrollment refuses what is unfit. These mark what would still gain from another recording.
const AMPLE = { seconds: 6.5, snrDb: 15 };

/** "Short", "Noisy" or null. */
export const weakness = ({ speech_seconds: length, snr_db: snr }) =>
  length < AMPLE.seconds ? "Short" : snr != null && snr < AMPLE.snrDb ? "Noisy" : null;

export const quality = (speaker) => badge(weakness(speaker) ?? "Good", weakness(speaker) ? "warn" : "good");

export function groupChip(speaker, group, tag = "span", more = {}) {
  const watched = speaker.watchlists.includes(group);
  return html(tag, { class: "chip", "data-tone": watched ? "warn" : null, ...more }, group, watched && " · watch list");
}

/** Returns the dialog's scope. */
export function openSpeaker(parent, name) {
  const [scope, $] = openDialog(parent, "speaker-dialog", name);

  async function change(method, route) {
    complain($("speaker-outcome"), null);
    try {
      await scope.ask(method, route);
      $("join").reset();
    } catch (problem) {
      complain($("speaker-outcome"), problem);
    }
    refresh();
    refreshGroups();
  }

  function removable(speaker, group) {
    const click = () => change("DELETE", path`groups/${group}/members/${name}`);
    const chip = groupChip(speaker, group, "button", { click, "aria-label": `Remove from ${group}` });
    chip.append(" ×");
    return chip;
  }

  function show(speaker, problem) {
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
    holdOff($("speaker-controls"));
  }

  const refresh = scope.watch(() => [path`speakers/${name}`], show);
  const suggest = (list) => put($("join-groups"), list?.groups.map((group) => html("option", { value: group.name })));
  const refreshGroups = scope.watch(() => ["groups"], suggest);
  onSubmit($("join"), () => change("PUT", path`groups/${$("join-group").value.trim()}/members/${name}`));
  return scope;
}
