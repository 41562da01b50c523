// The browser's microphone, streamed to one of the daemon's WebSockets.
import { connection, failure, openSocket } from "./connection.js";

// The browser's own processing changes a voice from one moment to the next.
const RAW = { channelCount: 1, echoCancellation: false, noiseSuppression: false, autoGainControl: false };
const LAST_EVENTS = ["result", "enrolled", "error"];
let holder; // There is one microphone.

/** `onEvent` gets the daemon's events. While the scope lasts, the last is one of LAST_EVENTS, whatever goes wrong. */
export class Recording {
  over = false;
  ending = false;

  constructor(scope, route, start, onEvent, onLevel = () => {}) {
    holder?.stop();
    holder = Object.assign(this, { enrolls: route === "enrollments", onEvent: scope.guard(onEvent), onLevel });
    scope.on(connection, "lost", () => this.#lose());
    scope.onEnd(() => {
      this.stop();
      this.#tell(failure("cancelled"));
    });
    this.#open(route, start).catch((error) => this.#tell(error.event ? error : failure(error.name, { message: error.message })));
  }

  async #open(route, start) {
    if (!isSecureContext) throw failure("insecure_page");
    this.stream = await navigator.mediaDevices.getUserMedia({ audio: RAW });
    this.context = new AudioContext();
    await this.context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
    if (this.over) return this.#release();
    const format = { encoding: "s16le", sample_rate: this.context.sampleRate };
    const socket = (this.socket = openSocket(route, { ...start, ...format }, (event) => this.#tell(event)));
    socket.onclose = () => this.#lose();
    this.stream.getTracks()[0].onended = () => this.#tell(failure("microphone_gone"));
    const capture = new AudioWorkletNode(this.context, "capture", { numberOfOutputs: 0 });
    capture.port.onmessage = ({ data }) => {
      if (socket.readyState !== WebSocket.OPEN || this.ending) return;
      socket.send(data);
      this.onLevel(data.reduce((peak, sample) => Math.max(peak, Math.abs(sample)), 0) / 32768);
    };
    this.context.createMediaStreamSource(this.stream).connect(capture);
  }

  /** Asks for the result, or for the enrollment to be stored. */
  end() {
    if (this.ending || this.over) return;
    if (this.socket?.readyState !== WebSocket.OPEN) return this.#tell(failure("not_begun"));
    this.ending = true;
    this.socket.send(JSON.stringify({ event: "end" }));
    this.#release();
  }

  /** Half an enrollment is dropped. A call is ended, since one that is cut off counts as a failed claim. */
  stop() {
    if (this.enrolls && !this.ending) this.#tell(failure("cancelled"));
    else this.end();
  }

  #lose() {
    this.#tell(failure(this.enrolls && this.ending ? "unconfirmed" : "connection_lost"));
  }

  #tell(event) {
    if (this.over) return;
    if (LAST_EVENTS.includes(event.event)) {
      this.over = true;
      this.socket?.close();
      this.#release();
    }
    this.onEvent(event);
  }

  #release() {
    for (const track of this.stream?.getTracks() ?? []) track.stop();
    this.context?.close();
    this.context = null;
    this.onLevel(0);
  }
}
