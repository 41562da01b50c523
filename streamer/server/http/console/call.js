// One call in detail.
import { ask, path, poll } from "./api.js";
import { clusterChart, jensenChart, scoreChart } from "./charts.js";
import { $, put, putFacts, seconds } from "./dom.js";
import { reason, score, subject, verdictBadge } from "./verdicts.js";

const ROUTES = { transform: "Transform", cms: "CMS" };
const ENDINGS = { end: "Ended", broken: "Broke off", idle: "Ended in silence", limit: "Ended at the time limit", shutdown: "Ended by a shutdown" };
const dialog = $("call");
let stop;

export function openCall(id) {
  stop?.();
  let shown = false;
  const ownStop = poll(async () => {
    const call = await ask("GET", path`calls/${id}`, { trace: true }).catch((error) => {
      if (error.code) ownStop(); // The daemon has forgotten the call.
    });
    if (!call || stop !== ownStop || (shown && !dialog.open)) return;
    if (!shown) dialog.showModal();
    shown = true;
    show(call);
  });
  stop = ownStop;
}

function show(call) {
  put($("call-title"), subject(call));
  put($("call-verdict"), verdictBadge(call));
  put($("call-reason"), reason(call));
  putFacts($("call-facts"), {
    Score: score(call.llr),
    Speech: `${seconds(call.speech_seconds)} of ${seconds(call.seconds)}`,
    Route: ROUTES[call.route],
    "Nearest speaker": call.claim || call.speaker ? null : call.best_match,
    State: `${call.live ? "Live" : (ENDINGS[call.ended_by] ?? "Ended")} · ${call.via}`,
    "Call id": call.call_id,
  });
  put($("call-route"), call.jensen?.toFixed(3));
  scoreChart($("call-score"), call);
  jensenChart($("call-jensen"), call);
  clusterChart($("call-clusters"), call.cluster_posteriors);
}

dialog.addEventListener("close", () => stop?.());
