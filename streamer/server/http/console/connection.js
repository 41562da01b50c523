// The token, and whether the daemon is there. Every address is relative, so a proxy may put the console under any path.

const HEARTBEAT_MS = 1500;
const PATIENCE_MS = { heartbeat: 5000, answer: 10_000, upload: 180_000 };

/** Sends "health" with each heartbeat's answer or null, "lost" and "back" when that changes, and "refused". */
export const connection = new EventTarget();
const announce = (type, detail) => connection.dispatchEvent(new CustomEvent(type, { detail }));

// Kept for this tab alone, and never sent unasked as a cookie would be.
export const token = {
  get: () => sessionStorage.getItem("token"),
  set(value) {
    sessionStorage.clear();
    sessionStorage.setItem("token", value);
  },
  clear: () => sessionStorage.clear(),
};

/** A failure in the form of the daemon's own. `status` is missing if the daemon did not speak. */
export const failure = (code, more = {}) => Object.assign(new Error(code), { event: "error", code }, more);

/** A template tag that escapes what it is given: path`speakers/${name}`. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** The answer's JSON, or a `failure`. Views ask through their `Scope`. */
export async function request(method, route, { query = {}, body, signal } = {}) {
  if (route.split("/").some((part) => /^\.\.?$/.test(part))) throw failure("dot_name");
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  const search = new URLSearchParams(pairs.filter(([, value]) => value !== "" && value != null));
  const used = token.get();
  const patience = AbortSignal.timeout(body ? PATIENCE_MS.upload : PATIENCE_MS.answer);
  const options = { method, body, headers: { Authorization: `Bearer ${used}` } };
  let response, answer;
  try {
    response = await fetch(`${route}?${search}`, { ...options, signal: AbortSignal.any([patience, signal ?? patience]) });
    answer = response.status === 204 ? null : await response.json();
  } catch {
    throw failure(method === "GET" ? "no_answer" : "unconfirmed");
  }
  noteWelcome(used, response.ok ? null : answer.code);
  if (!response.ok) throw failure(answer.code, { message: answer.message, status: response.status });
  return answer;
}

export function openSocket(route, start, onEvent) {
  const socket = new WebSocket(new URL(route, location.href).href.replace(/^http/, "ws"));
  const used = token.get();
  socket.onopen = () => socket.send(JSON.stringify({ event: "start", token: used, ...start }));
  socket.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    noteWelcome(used, event.code);
    onEvent(event);
  };
  return socket;
}

/** A token that worked and is now wrong was not mistyped. What is said of an earlier token no longer matters. */
function noteWelcome(used, code) {
  if (used !== token.get()) return;
  if (!code) sessionStorage.setItem("token-worked", "yes");
  else if (code === "forbidden") announce("refused", failure(code));
  else if (code === "unauthorized") announce("refused", failure(sessionStorage.getItem("token-worked") ? "token_changed" : code));
}

/** Only this decides whether the daemon is there: one request can fail alone, and a frozen daemon fails none. */
export async function keepHeartbeat() {
  for (let answered = true; ; await new Promise((resolve) => setTimeout(resolve, HEARTBEAT_MS))) {
    const asking = fetch("healthz", { signal: AbortSignal.timeout(PATIENCE_MS.heartbeat) });
    const health = await asking.then((response) => response.json()).catch(() => null);
    announce("health", health);
    if (answered !== Boolean(health)) announce((answered = Boolean(health)) ? "back" : "lost");
  }
}
