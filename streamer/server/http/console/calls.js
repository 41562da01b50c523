// Live calls: every call with its claim, verdict and trace.
import { openCall } from "./call.js";
import { sparkline } from "./charts.js";
import { html, put, putFacts } from "./dom.js";
import { clock, count, score, seconds } from "./formats.js";
import { ListQuery, putRows } from "./lists.js";
import { complain } from "./problems.js";
import { REASONS, asKnown, reason, subject, verdictBadge } from "./verdicts.js";

export const title = "Live calls";
const HOLD_MS = 4000;

export function enter(scope, $) {
  const body = $("call-rows");
  let heldUntil = 0;
  let held, details;

  $("call-filters").elements.reason.append(...Object.entries(REASONS).map(([value, [name]]) => new Option(name, value)));
  const query = new ListQuery($("call-filters"), $("call-pager"), () => {
    heldUntil = 0;
    refresh();
  });

  // Rows keep their places while someone reaches for one, or a new call would move the one about to be opened.
  for (const type of ["pointermove", "pointerdown", "focusin"]) {
    body.addEventListener(type, () => (heldUntil = performance.now() + HOLD_MS));
  }
  body.addEventListener("click", ({ target }) => {
    const row = target.closest("tr");
    details = openCall(scope, row.dataset.key, row.querySelector("button").textContent);
  });

  function question() {
    held = body.rows.length > 0 && (details?.ended === false || performance.now() < heldUntil);
    const shown = { id: [...body.rows].map((row) => row.dataset.key) };
    return ["calls", { ...(held ? shown : query.parameters), trace: true }];
  }

  function show(page, problem) {
    complain($("call-problem"), problem);
    $("call-held").hidden = !held || Boolean(problem);
    if (!page) return;
    const { accept = 0, reject = 0, undecided = 0 } = page.live;
    const counts = { "Live now": accept + reject + undecided, Accepted: accept, Rejected: reject, Undecided: undecided };
    putFacts($("call-counts"), Object.fromEntries(Object.entries(counts).map(([name, n]) => [name, problem ? "–" : count(n)])));
    putRows(body, page.calls.map((call) => [call.call_id, cells(asKnown(call, problem))]));
    if (problem || held) return;
    $("call-empty").hidden = page.total > 0;
    put($("call-empty"), query.filtered ? "No call matches." : "No calls yet. Each appears here as soon as it starts.");
    query.showTotal(page.total);
  }

  const refresh = scope.watch(question, show, { live: true });
}

function cells(call) {
  const state = call.doubt ? "Not known" : call.live ? "Live" : "Ended";
  return [
    [html("button", { class: "link" }, subject(call)), html("small", {}, call.call_id)],
    [verdictBadge(call), html("small", { class: "brief" }, reason(call))],
    html("div", { class: call.doubt && "stale" }, sparkline(call)),
    score(call.llr),
    seconds(call.speech_seconds),
    [html("span", { class: state === "Live" ? "live" : "muted" }, state), html("small", {}, `${call.via} · ${clock(call.started_at)}`)],
  ];
}
