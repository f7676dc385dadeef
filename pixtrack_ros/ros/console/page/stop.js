// Sends Stop, and repeats it until the servo has answered.

import { getTime, postCommand, sleep } from "./api.js";

const ACKNOWLEDGMENT_TIMEOUT = 1.5; // Seconds.
const RETRY_DELAY_MS = 300;

export class StopRequest {
  error = "";
  isLost = false; // Whether the pending stop is being retried.
  #attempt = null;

  get isPending() {
    return !!this.#attempt;
  }

  // No timeout: the response comes once the stage is at rest. A new request replaces the pending one,
  // since repeated presses would otherwise occupy all of the browser's six connections.
  async send() {
    this.#attempt?.controller.abort();
    const [id, controller] = [Math.random().toString(36).slice(2), new AbortController()];
    this.#attempt = { id, controller, acknowledgedAt: getTime() };
    const { ok, status, message } = await postCommand(`stop?id=${id}`, {}, controller.signal);
    if (controller.signal.aborted) return;
    if (ok || status === 400) {
      [this.#attempt, this.isLost] = [null, false];
      this.error = ok ? "" : `Stop failed: ${message}. Use the machine's emergency stop.`;
      return;
    }
    this.#reportLoss(message);
    await sleep(RETRY_DELAY_MS);
    if (!controller.signal.aborted) this.send();
  }

  // `ids` are the stops that the console has received, according to a new state.
  acknowledge(ids) {
    if (ids.includes(this.#attempt?.id)) this.#attempt.acknowledgedAt = getTime();
  }

  // A request can hang without an error, as when a cable is unplugged.
  retryIfUnacknowledged() {
    if (!this.#attempt || getTime() - this.#attempt.acknowledgedAt < ACKNOWLEDGMENT_TIMEOUT) return;
    this.#reportLoss("the console does not respond");
    this.send();
  }

  clearError() {
    if (!this.isPending) this.error = "";
  }

  #reportLoss(cause) {
    this.isLost = true;
    this.error = `STOP HAS NOT ARRIVED: ${cause}. The stage may be moving: use the machine's emergency stop. Retrying…`;
  }
}
