// Opt-outs: the names under which no voice is kept, and opting in again.
import { path } from "./connection.js";
import { confirm } from "./dialogs.js";
import { html, onSubmit, put, say } from "./dom.js";
import { day } from "./formats.js";
import { ListQuery, inAddress, putRows } from "./lists.js";
import { complain } from "./problems.js";

export const title = "Opt-outs";

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();

export function enter(scope, $) {
  const [note, field] = [$("opt-out-note"), $("opt-out-name")];
  let all, asking;
  field.value = inAddress().get("name") ?? "";
  const query = new ListQuery($("opt-out-filters"), $("opt-out-pager"), () => all && draw());

  const refresh = scope.watch(() => ["opt-outs"], (list, problem) => {
    complain($("opt-out-problem"), problem);
    $("opt-out-rows").classList.toggle("stale", Boolean(problem));
    if (problem) return;
    all = list.opt_outs;
    draw();
  });

  function draw() {
    const { search = "", offset, limit } = query.parameters;
    const found = all.filter(({ name }) => folded(name).includes(folded(search)));
    putRows($("opt-out-rows"), found.slice(offset, offset + limit).map((optOut) => [optOut.name, cells(optOut)]));
    $("opt-out-empty").hidden = found.length > 0;
    put($("opt-out-empty"), query.filtered ? "No name matches." : "No one has opted out.");
    query.showTotal(found.length);
  }

  const cells = ({ name, opted_out_at: at }) => [
    html("strong", {}, name),
    html("span", { class: "muted" }, day(at)),
    html("button", { class: "quiet", "aria-label": `Opt in ${name}`, click: () => optIn(name) }, "Opt in"),
  ];

  async function change(route, query, outcome) {
    say(note, "Waiting for the daemon…", "plain");
    note.focus();
    await scope.ask("POST", route, { query }).then(() => say(note, outcome, "good"), (problem) => complain(note, problem));
    refresh();
  }

  function optIn(name) {
    const consequence = "Do this only at their request. The name can then be enrolled again; no erased voice comes back.";
    confirm(scope, { question: `Opt in ${name}?`, consequence, verb: "Opt in" }, () =>
      change(path`speakers/${name}/opt-in`, {}, `${name} has opted in, and can be enrolled again.`),
    );
  }

  function optOut(name, forget, enrolled) {
    const consequence = [
      enrolled
        ? "Their speech and voiceprints are erased, which cannot be undone."
        : "No one is enrolled under exactly this name, so no voice is erased. If you expected one, check the spelling and capitals.",
      forget ? " The name leaves the audit log for good." : "",
      " Until they opt in, the name cannot be enrolled or verified.",
    ];
    confirm(scope, { question: `Opt out ${name}?`, consequence, verb: "Opt out" }, () => {
      $("opt-out").reset();
      change(path`speakers/${name}/opt-out`, { forget }, `${name} has opted out.`);
    });
  }

  // A mistyped name would opt out as well, and leave the real one's voice in the store. So it is looked up first.
  onSubmit($("opt-out"), () => {
    const [name, forget] = [field.value.trim(), $("opt-out-forget").checked];
    const onProblem = (problem) =>
      ["unknown_speaker", "opted_out"].includes(problem.code) ? optOut(name, forget, false) : complain(note, problem);
    say(note, "");
    asking?.end();
    asking = scope.child();
    asking.ask("GET", path`speakers/${name}`).then(() => optOut(name, forget, true), onProblem);
  });
}
