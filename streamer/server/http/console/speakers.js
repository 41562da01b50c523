// Speakers: search, enrollment quality, locks and deletion.
import { path } from "./connection.js";
import { confirm, openDialog } from "./dialogs.js";
import { badge, html, put, say } from "./dom.js";
import { mountEnrollment } from "./enroll.js";
import { count, day } from "./formats.js";
import { ListQuery, putRows } from "./lists.js";
import { showModel } from "./model.js";
import { complain } from "./problems.js";
import { groupChip, measures, openSpeaker, quality } from "./speaker.js";

export const title = "Speakers";

export function enter(scope, $) {
  const query = new ListQuery($("speaker-filters"), $("speaker-pager"), () => refreshSpeakers());
  const refreshSpeakers = scope.watch(() => ["speakers", query.parameters], show);
  const refreshGroups = scope.watch(() => ["groups"], (list) => list && offerGroups($("speaker-group"), list.groups));
  showModel(scope, $);

  function refresh() {
    refreshSpeakers();
    refreshGroups();
  }

  function show(page, problem) {
    complain($("speaker-list-problem"), problem);
    $("speaker-rows").classList.toggle("stale", Boolean(problem));
    if (problem) return;
    putRows($("speaker-rows"), page.speakers.map((speaker) => [speaker.name, cells(speaker)]));
    $("speaker-empty").hidden = page.total > 0;
    put($("speaker-empty"), query.filtered ? "No speaker matches." : "No one is enrolled yet.");
    query.showTotal(page.total);
  }

  function cells(speaker) {
    const { name } = speaker;
    const open = () => openSpeaker(scope, name).onEnd(refresh);
    return [
      [html("button", { class: "link", click: open }, name), speaker.locked && badge("Locked", "bad")],
      html("div", { class: "chips" }, speaker.groups.map((group) => groupChip(speaker, group))),
      html("div", { class: "quality" }, quality(speaker), html("small", {}, measures(speaker))),
      html("span", { class: "muted" }, day(speaker.enrolled_at)),
      html("button", { class: "quiet", "aria-label": `Delete ${name}`, click: () => erase(name) }, "Delete"),
    ];
  }

  function erase(name) {
    const note = $("speaker-note");
    const consequence = "Their speech and voiceprints are erased. This cannot be undone.";
    confirm(scope, { question: `Delete ${name}?`, consequence, verb: "Delete" }, async () => {
      say(note, `Deleting ${name}…`, "plain");
      note.focus();
      const done = () => say(note, `${name} is erased.`, "good");
      await scope.ask("DELETE", path`speakers/${name}`).then(done, (problem) => complain(note, problem));
      refresh();
    });
  }

  $("speaker-enroll").addEventListener("click", () => {
    const [dialog, inDialog] = openDialog(scope, "enroll-dialog", "Enroll a speaker");
    mountEnrollment(dialog, inDialog("enroll-place"), refresh).focus();
  });
}

function offerGroups(menu, groups) {
  const chosen = menu.value;
  const option = ({ name, size, watchlist }) => new Option(`${name} (${watchlist ? "watch list, " : ""}${count(size)})`, name);
  const gone = chosen !== "" && !groups.some(({ name }) => name === chosen);
  put(menu, new Option("All speakers", ""), groups.map(option), gone && new Option(chosen, chosen));
  menu.value = chosen;
}
