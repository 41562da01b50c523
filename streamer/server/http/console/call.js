// One call in detail.
import { clusterChart, jensenChart, scoreChart } from "./charts.js";
import { path } from "./connection.js";
import { openDialog } from "./dialogs.js";
import { put, putFacts, say } from "./dom.js";
import { clock, day, score, seconds } from "./formats.js";
import { complain } from "./problems.js";
import { asKnown, nextStep, reason, verdictBadge } from "./verdicts.js";

const ROUTES = { transform: "Transform", cms: "CMS" };
const ENDINGS = { broken: "Broke off", idle: "Ended in silence", limit: "Ended at the time limit", shutdown: "Ended by a shutdown" };

/** Returns the dialog's scope. */
export function openCall(parent, id, title) {
  const [scope, $] = openDialog(parent, "call-dialog", title);
  const onAnswer = (call, problem) => (call ? show($, asKnown(call, problem)) : complain($("call-note"), problem));
  scope.watch(() => [path`calls/${id}`, { trace: true }], onAnswer, { live: true });
  return scope;
}

function show($, call) {
  $("call-details").hidden = false;
  $("call-details").classList.toggle("stale", Boolean(call.doubt));
  put($("call-verdict"), verdictBadge(call));
  put($("call-reason"), reason(call));
  say($("call-note"), nextStep(call), call.doubt && "warn");
  const state = call.doubt ? "Not known" : call.live ? "Live" : (ENDINGS[call.ended_by] ?? "Ended");
  putFacts($("call-facts"), {
    Score: score(call.llr),
    Speech: `${seconds(call.speech_seconds)} of ${seconds(call.seconds)}`,
    Route: ROUTES[call.route],
    Claim: call.claim,
    "Nearest speaker": call.claim || call.speaker ? null : call.best_match,
    State: `${state} · ${call.via}`,
    Started: `${day(call.started_at)} ${clock(call.started_at)}`,
    "Call id": call.call_id,
  });
  put($("call-route"), call.jensen?.toFixed(3));
  scoreChart($("call-score"), call);
  jensenChart($("call-jensen"), call);
  clusterChart($("call-clusters"), call.cluster_posteriors);
}
