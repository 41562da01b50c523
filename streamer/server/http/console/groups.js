// Groups and watch lists: making, marking and deleting them.
import { path } from "./connection.js";
import { confirm } from "./dialogs.js";
import { badge, html, onSubmit, say } from "./dom.js";
import { counted } from "./formats.js";
import { putRows } from "./lists.js";
import { complain } from "./problems.js";

export const title = "Groups";

export function enter(scope, $) {
  const refresh = scope.watch(() => ["groups"], show);

  function show(list, problem) {
    complain($("group-problem"), problem);
    $("group-rows").classList.toggle("stale", Boolean(problem));
    if (problem) return;
    putRows($("group-rows"), list.groups.map((group) => [group.name, cells(group)]));
    $("group-empty").hidden = list.groups.length > 0;
  }

  function cells({ name, size, watchlist }) {
    const button = (words, label, click) => html("button", { class: "quiet", "aria-label": label, click }, words);
    return [
      html("strong", {}, name),
      html("a", { href: `#speakers?${new URLSearchParams({ group: name })}` }, counted(size, "member")),
      watchlist ? badge("Watch list", "warn") : button("Make a watch list", `Make ${name} a watch list`, () => mark(name)),
      button("Delete", `Delete ${name}`, () => remove(name)),
    ];
  }

  async function change(method, name, query, outcome) {
    const note = $("group-note");
    say(note, "Waiting for the daemon…", "plain");
    note.focus();
    await scope.ask(method, path`groups/${name}`, { query }).then(() => say(note, outcome, "good"), (problem) => complain(note, problem));
    refresh();
  }

  function mark(name) {
    const consequence = "Its members are no longer identified in any group. Only deleting the group undoes this.";
    confirm(scope, { question: `Make ${name} a watch list?`, consequence, verb: "Make a watch list" }, () =>
      change("PUT", name, { watchlist: true }, `${name} is a watch list.`),
    );
  }

  function remove(name) {
    const consequence = "Its members stay enrolled. Calls that name the group, or watch for it, fail from then on.";
    confirm(scope, { question: `Delete the group ${name}?`, consequence, verb: "Delete" }, () =>
      change("DELETE", name, {}, `The group ${name} is deleted.`),
    );
  }

  onSubmit($("new-group"), () => {
    const [name, watchlist] = [$("new-group-name").value.trim(), $("new-group-kind").value === "watchlist"];
    const exists = [...$("group-rows").rows].some((row) => row.dataset.key === name);
    if (exists) return say($("group-note"), `There is a group named ${name} already.`, "bad");
    $("new-group").reset();
    change("PUT", name, { watchlist }, `${name} is made. To add someone, open them under Speakers.`);
  });
}
