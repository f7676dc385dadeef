// The last command's response, which is shown only while it applies to the product and the piece.

import { getTime } from "./api.js";

const MIN_DISPLAY_TIME = 4; // Seconds. A refusal about a moving piece must stay long enough to read.

export class LastResponse {
  #response = null;
  #subject = {};

  // `source` identifies the element that shows it.
  store(source, { ok, message }) {
    this.#response = { source, ok: !!ok, message, time: getTime(), ...this.#subject };
  }

  get(source) {
    return this.#response?.source === source ? this.#response : { ok: true, message: "" };
  }

  clear(source = this.#response?.source) {
    if (this.#response?.source === source) this.#response = null;
  }

  update(tracker, job) {
    const product = JSON.stringify([tracker?.name, tracker?.values.target_id]);
    const [pieceIndex, isJobRunning] = [tracker?.piece_index, job.ok === null];
    this.#subject = { product, pieceIndex, isJobRunning };
    const response = this.#response;
    if (!response) return;
    const isRead = getTime() - response.time > MIN_DISPLAY_TIME;
    // A step's refusal must not hide a job's result. An example can be added during a job.
    const isSuperseded = response.source !== "actions" && response.isJobRunning !== isJobRunning;
    if (response.product !== product || isSuperseded || (response.pieceIndex !== pieceIndex && isRead)) this.clear();
  }
}
