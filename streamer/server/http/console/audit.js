// The audit log: who did what and when, found by day, name, call and action.
import { badge, html, put } from "./dom.js";
import { clock, day, score, seconds } from "./formats.js";
import { LogQuery, putRows } from "./lists.js";
import { complain } from "./problems.js";
import { reason, verdictBadge } from "./verdicts.js";

export const title = "Audit log";

const ACTIONS = {
  Calls: { verify: "Verification", identify: "Identification", watchlist_hit: "Watch-list hit", enroll_refused: "Enrollment refused" },
  Voices: {
    enroll: "Enrolled",
    add: "Recording added",
    replace: "Voice replaced",
    import: "Imported",
    remove_recording: "Recording removed",
    delete: "Deleted",
    expire: "Expired",
    opt_out: "Opted out",
    opt_in: "Opted in",
    unlock: "Unlocked",
  },
  Groups: { join_group: "Joined a group", leave_group: "Left a group", mark_watchlist: "Watch list made", delete_group: "Group deleted" },
  "The store": { export: "Export", backup: "Backup", rotate_key: "Key rotated", prune_audit: "Log pruned", set: "Setting changed" },
};
const ACTION_NAMES = Object.assign({}, ...Object.values(ACTIONS));

// Details that are not named here are shown as they are logged.
const DETAILS = {
  llr: (value) => `score ${score(value)}`,
  watchlist_score: (value) => `watch-list score ${score(value)}`,
  speech_seconds: (value) => `${seconds(value)} of speech in all`,
  had_voice: (value) => (value ? "the voice was erased" : "there was no voice"),
  model: (value) => `model ${value.slice(0, 8)}`,
};

export function enter(scope, $) {
  const choices = (actions) => Object.entries(actions).map(([value, name]) => new Option(name, value));
  $("audit-action").append(...Object.entries(ACTIONS).map(([label, actions]) => html("optgroup", { label }, choices(actions))));
  const query = new LogQuery($("audit-filters"), $("audit-pager"), () => refresh());

  function question() {
    const { name, call_id: call, since, until, ...rest } = query.parameters;
    const period = { since: instant(since, "00:00:00"), until: instant(until, "23:59:59") };
    return ["audit", { ...rest, ...period, name: name?.trim(), call_id: call?.trim() }];
  }

  function show(page, problem) {
    complain($("audit-problem"), problem);
    $("audit-rows").classList.toggle("stale", Boolean(problem));
    if (problem) return;
    const entries = query.pageOf(page.entries);
    putRows($("audit-rows"), entries.map((entry) => [String(entry.id), cells(entry)]));
    $("audit-empty").hidden = entries.length > 0;
    put($("audit-empty"), query.filtered ? "No entry matches. A name or a call id must be whole, with its capitals." : "The log is empty.");
  }

  const refresh = scope.watch(question, show);
  $("audit-refresh").addEventListener("click", () => refresh());
}

/** The daemon's days are in UTC, and the page's are local. */
const instant = (date, time) => date && new Date(`${date}T${time}`).toJSON();

function cells({ at, action, name, actor, details: { call_id: call, name_forgotten: forgotten, ...details } }) {
  return [
    [day(at), " ", html("small", {}, clock(at))],
    [html("strong", {}, ACTION_NAMES[action] ?? action), html("small", {}, `by ${actor}`)],
    [
      forgotten ? html("span", { class: "muted" }, "Name forgotten") : name,
      call && html("small", {}, html("a", { href: `#audit?${new URLSearchParams({ call_id: call })}` }, call)),
    ],
    described(details),
  ];
}

function described({ verdict, reason: why, error, ...rest }) {
  const words = (text) => text.replaceAll("_", " ");
  const known = Object.entries(rest).filter(([, value]) => String(value) !== "");
  const facts = known.map(([key, value]) => DETAILS[key]?.(value) ?? `${words(key)}: ${[value].flat().join(", ")}`);
  const call = { verdict, reason: why };
  return [
    verdict && [verdictBadge(call), verdict !== "accept" && [" ", reason(call)]],
    error && [badge("Failed", "warn"), " ", words(error)],
    html("small", {}, facts.join(" · ")),
  ];
}
