// Failures in the console's words. The daemon's own messages are written for programmers, and name commands and fields.
import { prose, say } from "./dom.js";

const WORDS = {
  // Found by the console
  no_answer: "The daemon does not answer. The console keeps trying.",
  overdue: "The daemon is slow to answer. The console keeps trying.",
  unconfirmed: "The daemon did not answer, so this may or may not have been done. Check before you try again.",
  connection_lost: "The connection to the daemon was lost. Try again.",
  cancelled: "Stopped early, so nothing is stored. Record again, and keep talking until the ring is full.",
  not_begun: "Stopped before the recording began.",
  dot_name: "A browser cannot use a name that is only one or two dots.",
  token_changed:
    "The daemon no longer takes your token, so it has probably restarted. Unless it is given a token, it makes a new " +
    "one at each start. Open the link that it printed, or enter the new token.",
  bad_token: "A token has only ASCII characters, and no spaces. Copy it again.",
  insecure_page: "Browsers give the microphone only to localhost and to HTTPS pages.",
  microphone_gone: "The microphone was disconnected. Plug it in, and try again.",
  NotAllowedError: "The browser blocks the microphone. Allow it for this page, and try again.",
  NotFoundError: "No microphone was found. Plug one in, and try again.",
  NotReadableError: "The microphone cannot be opened. Another program may be using it.",
  // Told by the daemon
  unauthorized: "The token is wrong. Copy it again, or open the link that the daemon printed.",
  forbidden: "That is the gateway token, which opens only the API page. Enter the main token.",
  bad_name: "That name or reference cannot be used. Type it again, with no line breaks or hidden characters.",
  unknown_speaker: "No one is enrolled under that name. Check its spelling and capitals, or enroll it first.",
  opted_out: "This name has opted out, so no voice is kept under it. If they ask to come back, opt them in under Opt-outs.",
  not_opted_out: "That name is not opted out. Someone may have opted it in already.",
  unknown_recording: "That recording is gone already.",
  unknown_group: "That group does not exist.",
  empty_group: "The group has no one to compare the voice with. Add a speaker to it.",
  unknown_call: "The daemon no longer knows this call. It has restarted, or many calls have come since.",
  already_enrolled: "That name is enrolled already.",
  locked: "The name is locked after too many tries that were not accepted. Wait, or unlock it.",
  too_short: "There is too little speech to enroll. It takes about ten seconds of talk, in a quiet place.",
  different_voice: "This does not sound like the voice that is enrolled under that name. Check the name.",
  two_voices: "The recording has different people on its channels. Which is the speaker's?",
  too_large: "The file is too large. Half a minute of speech is plenty, so cut it shorter.",
  enrollment_disabled: "The daemon is not set up to enroll during calls.",
  shutting_down: "The daemon is stopping. Try again when it is back.",
  store_unavailable: "The daemon cannot use its database. Try again soon. If this lasts, its log says why.",
};

export const explain = ({ code, message }) => WORDS[code] ?? prose(message);

/** With no `problem`, the note is cleared. */
export const complain = (note, problem, offers) => (problem ? say(note, explain(problem), "bad", offers) : say(note, ""));
