// A scope is the life of a view, a dialog or one try. Once it has ended, none of its answers, timers or events arrive.
import { connection, failure, request } from "./connection.js";

const POLL_MS = 500;
const RETRY_MS = 2000;
const FRESH_MS = 3000;

export class Scope {
  #controller = new AbortController();

  get ended() {
    return this.#controller.signal.aborted;
  }

  end() {
    this.#controller.abort();
  }

  onEnd(act) {
    this.#controller.signal.addEventListener("abort", act);
  }

  /** A scope that ends with this one, or sooner. */
  child() {
    const child = new Scope();
    if (this.ended) child.end();
    else child.on(this.#controller.signal, "abort", () => child.end());
    return child;
  }

  /** `act`, but doing nothing after the end. */
  guard(act) {
    return (...values) => this.ended || act(...values);
  }

  on(target, type, act) {
    target.addEventListener(type, act, { signal: this.#controller.signal });
  }

  after(milliseconds, act) {
    return setTimeout(this.guard(act), milliseconds);
  }

  /** After the end, the promise never settles. A change that is under way is still made. */
  ask(method, route, options = {}) {
    const signal = method === "GET" ? this.#controller.signal : null;
    return new Promise((resolve, reject) => {
      if (!this.ended) request(method, route, { ...options, signal }).then(this.guard(resolve), this.guard(reject));
    });
  }

  /**
   * Keeps `show(answer, problem)` told of the answer to `question()`, which gives [route, query]. Returns what asks
   * again; only the latest question is ever answered. While there is a `problem`, `answer` is an old one, or undefined.
   * A `live` answer is asked for twice a second, and has a problem as soon as it is a few seconds old, whatever the cause.
   */
  watch(question, show, { live = false } = {}) {
    let round, answer, expiry;
    const expireIn = (milliseconds) => {
      clearTimeout(expiry);
      expiry = live && this.after(milliseconds, () => show(answer, failure("overdue")));
    };
    const refresh = async () => {
      round?.end();
      round = this.child();
      const again = (milliseconds) => round.after(milliseconds, () => (document.hidden ? again(POLL_MS) : refresh()));
      const [[route, query], asked] = [question(), performance.now()];
      try {
        answer = await round.ask("GET", route, { query });
      } catch (problem) {
        clearTimeout(expiry);
        if (!problem.status || problem.status >= 500) again(RETRY_MS);
        return show(answer, problem);
      }
      const freshFor = asked + FRESH_MS - performance.now();
      expireIn(freshFor);
      if (live) again(POLL_MS);
      show(answer, live && freshFor <= 0 ? failure("overdue") : null);
    };
    this.on(connection, "back", refresh);
    expireIn(FRESH_MS);
    refresh();
    return refresh;
  }
}
