// A call's state in words.
import { badge, prose } from "./dom.js";
import { seconds, withLocalTimes } from "./formats.js";
import { explain } from "./problems.js";

const VERDICTS = { accept: ["Accepted", "good"], reject: ["Rejected", "bad"], undecided: ["Undecided", "plain"] };
const ALARMS = ["speaker_changed", "watchlisted", "replayed"];
const OTHER_WAY = "Confirm the caller's identity another way.";

/** Each reason's name, and what to do about it. */
export const REASONS = {
  watchlisted: ["On the watch list", "The voice sounds like someone on the watch list. Follow your steps for suspected fraud."],
  speaker_changed: ["The voice changed", `Someone else may have taken over, so this call cannot be accepted. ${OTHER_WAY}`],
  replayed: ["A recording was played", `The audio repeats speech that was heard before, so this call cannot be accepted. ${OTHER_WAY}`],
  different_speaker: ["A different speaker", `A reject is final, even if the score rises later. ${OTHER_WAY}`],
  inconclusive: ["Not enough evidence", "More speech may settle it. If it does not, confirm the caller's identity another way."],
  too_short: ["Too little speech", "It takes a full sentence or two to decide."],
  no_speech: ["No speech heard", "If someone spoke, check the microphone or the line."],
  no_claim: ["No claim made", "Ask who is calling, so that the voice can be compared with theirs."],
  not_enrolled: ["Not enrolled", `This name has no voice yet. ${OTHER_WAY}`],
  opted_out: ["Opted out", `This customer does not want their voice used. ${OTHER_WAY}`],
  interrupted: ["The call was cut off", "It was not heard to its end, so no accept stands. Verify again."],
  wrong_sample_rate: ["The sample rate is wrong", "Correct the sample rate in the program that sends the audio."],
};

/** A call that was live may have gone any way since, so while there is a `problem` with the news it has no verdict. */
export const asKnown = (call, problem) =>
  problem && call.live ? { ...call, verdict: null, speaker: null, reached_at: {}, doubt: problem } : call;

export function verdictBadge(call) {
  if (call.doubt) return badge("Unknown", "warn");
  if (call.event === "error") return badge("Failed", "warn");
  const [text, tone] = VERDICTS[call.verdict];
  return badge(text, ALARMS.includes(call.reason) ? "warn" : tone);
}

export function reason(call) {
  if (call.doubt) return "No news of this call";
  if (call.event === "error") return explain(call);
  if (call.watchlist_match) return `On the watch list as ${call.watchlist_match}`;
  if (call.reached_at?.reject) return `Judged a different speaker at ${seconds(call.reached_at.reject)}`;
  return call.speaker ? `Recognized as ${call.speaker}` : (REASONS[call.reason]?.[0] ?? call.reason);
}

/** The daemon says what was repeated. Its last sentence is for programmers, on turning the check off. */
const replayAdvice = (advice) => `${withLocalTimes(advice.replace(/(.*\.) .*/s, "$1"))} Follow your steps for suspected fraud. ${OTHER_WAY}`;

export function nextStep(call) {
  if (call.doubt) return [explain(call.doubt), " Do not rely on what the call showed before."];
  if (call.event === "error") return `The call has no verdict. ${OTHER_WAY}`;
  if (call.advice && call.reason === "replayed") return replayAdvice(call.advice);
  if (call.advice) return prose(call.advice);
  if (call.verdict !== "accept") return REASONS[call.watchlist_match ? "watchlisted" : call.reason]?.[1] ?? OTHER_WAY;
  return call.live
    ? "The accept is withdrawn if the voice changes, so look again just before you act on it."
    : "The voice matched to the end. No other step is needed.";
}

export function subject(call) {
  if (call.claim) return call.claim;
  if (call.group) return `Anyone in ${call.group}`;
  if (call.enroll) return `Enrolling ${call.enroll}`;
  return call.best_match ? "Anyone enrolled" : "No claim";
}

const TURNS = {
  accept: ["Accept", "good"],
  reject: ["Reject", "bad"],
  speaker_changed: ["Voice changed", "warn"],
  watchlisted: ["Watch-list hit", "warn"],
  replayed: ["Replay", "warn"],
};

/** The moments at which the call's verdict turned, as [seconds, words, tone]. */
export const turns = ({ reached_at: reached = {} }) =>
  Object.keys(TURNS).filter((turn) => turn in reached).map((turn) => [reached[turn], ...TURNS[turn]]);
