// A call's state in words.
import { badge, prose } from "./dom.js";

const VERDICTS = { accept: ["Accepted", "good"], reject: ["Rejected", "bad"], undecided: ["Undecided", "plain"] };
const REASONS = {
  no_claim: "No claim made",
  no_speech: "No speech heard",
  too_short: "Too little speech",
  inconclusive: "Not enough evidence",
  different_speaker: "A different speaker",
  speaker_changed: "The voice changed",
  watchlisted: "On the watch list",
  interrupted: "The call was cut off",
  wrong_sample_rate: "The sample rate is wrong",
};

export function verdictBadge(call) {
  if (call.event === "error") return badge("Failed", "warn");
  const [text, tone] = VERDICTS[call.verdict];
  return badge(text, ["speaker_changed", "watchlisted"].includes(call.reason) ? "warn" : tone);
}

export function reason(call) {
  if (call.event === "error") return prose(call.message);
  if (call.watchlist_match) return `On the watch list as ${call.watchlist_match}`;
  if (call.advice) return prose(call.advice);
  return call.speaker ? `Recognized as ${call.speaker}` : (REASONS[call.reason] ?? call.reason);
}

export function subject(call) {
  if (call.claim) return call.claim;
  if (call.group) return `Anyone in ${call.group}`;
  if (call.enroll) return `Enrolling ${call.enroll}`;
  return call.best_match ? "Anyone enrolled" : "No claim";
}

export const score = (llr) => (llr == null ? "–" : `${llr < 0 ? "−" : "+"}${Math.abs(llr).toFixed(1)}`);
