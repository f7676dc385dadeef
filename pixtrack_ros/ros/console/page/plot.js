// The recent offset over its tolerance, on an asinh scale: linear near zero, logarithmic far from it.

import { resetCanvas } from "./dom.js";

const DURATION = 20; // Seconds.
const MAX_RATIO = 2000;
const LEFT_MARGIN = 56; // Pixels.
const AXES = [["x", "#1f5fbf"], ["y", "#d9730d"], ["angle", "#8e44ad"]];

export class Plot {
  #canvas;
  #samples = [];
  #emptyKey = ""; // Describes the last drawing if it had no curve.

  constructor(canvas) {
    this.#canvas = canvas;
  }

  clear() {
    this.#samples = [];
  }

  // `ratios` are x, y and angle divided by their tolerances, or null for a gap.
  addSample(time, ratios, caption) {
    this.#samples = [...this.#samples.filter((sample) => sample.time > time - DURATION), { time, ratios }];
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    const emptyKey = this.#samples.some((sample) => sample.ratios) ? "" : `${width} ${height} ${caption}`;
    const isUnchanged = emptyKey && emptyKey === this.#emptyKey;
    this.#emptyKey = emptyKey;
    if (!width || isUnchanged) return; // The width is 0 while its pane is hidden.
    const context = resetCanvas(this.#canvas, [width, height]);
    context.scale(devicePixelRatio, devicePixelRatio);
    const compress = (ratio) => Math.asinh(2 * Math.min(Math.max(ratio, -MAX_RATIO), MAX_RATIO));
    const toY = (ratio) => (height / 2) * (1 - (0.95 * compress(ratio)) / compress(MAX_RATIO));
    context.fillStyle = "#d5f0dc";
    context.fillRect(LEFT_MARGIN, toY(1), width, toY(-1) - toY(1));
    context.font = "11px system-ui";
    context.textBaseline = "middle";
    context.fillStyle = "#5f6670";
    context.fillText("tolerance", 2, toY(0));
    for (const ratio of [-1000, -30, 30, 1000]) context.fillText(`${ratio}×`, 2, toY(ratio));
    context.fillText(`last ${DURATION} s; ${caption}`, LEFT_MARGIN + 4, height - 9);
    AXES.forEach(([name, color], axis) => {
      context.strokeStyle = context.fillStyle = color;
      context.fillText(name, LEFT_MARGIN + 4 + 14 * axis, 9);
      context.beginPath();
      this.#samples.forEach(({ time: sampleTime, ratios: values }, index) => {
        if (!values) return;
        const point = [width - ((time - sampleTime) / DURATION) * (width - LEFT_MARGIN), toY(values[axis])];
        if (!this.#samples[index - 1]?.ratios) context.moveTo(point[0] - 1, point[1]);
        context.lineTo(...point);
      });
      context.stroke();
    });
  }
}
