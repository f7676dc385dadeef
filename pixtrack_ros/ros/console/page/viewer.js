// The image view: zoom, pan and drawing tools. Pixel n spans [n, n + 1).

import { resetCanvas } from "./dom.js";

const MAX_SCALE = 40; // Screen pixels per image pixel.
const MIN_DRAG_SIZE = 5; // Screen pixels.

export class Viewer {
  #tool = "pan";
  #brushRadius = 14; // Screen pixels.
  #drawing = null; // { box, ellipse, strokes }
  #region = null;
  #canvas;
  #onRegion;
  #image = null;
  #zoom = 1; // Relative to the scale at which the image fits the canvas.
  #center = [0.5, 0.5]; // In fractions of the image size, so that it holds for both resolutions.
  #pointers = new Map();
  #drag = null;

  constructor(canvas, onRegion) {
    this.#canvas = canvas;
    this.#onRegion = onRegion;
    canvas.onpointerdown = (event) => this.#onPointerDown(event);
    canvas.onpointermove = (event) => this.#onPointerMove(event);
    canvas.onpointerup = canvas.onpointercancel = (event) => this.#onPointerUp(event);
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY / 400), this.#getCanvasPoint(event));
    };
    new ResizeObserver(() => this.render()).observe(canvas);
  }

  get tool() {
    return this.#tool;
  }

  get drawing() {
    return this.#drawing;
  }

  setImage(image) {
    this.#image?.close();
    this.#image = image;
    this.render();
  }

  selectTool(tool) {
    this.#tool = this.#canvas.dataset.tool = tool;
  }

  setBrushRadius(radius) {
    this.#brushRadius = radius;
  }

  setRegion(region) {
    this.#region = region;
  }

  setDrawing(drawing) {
    this.#drawing = drawing;
    this.render();
  }

  undoStroke() {
    this.#drawing?.strokes.pop();
    this.render();
  }

  zoomBy(factor, anchor = this.#canvasSize.map((side) => side / 2)) {
    if (!this.#image) return;
    const before = this.#toImagePoint(anchor);
    this.#zoom = Math.max(1, this.#zoom * Math.min(factor, MAX_SCALE / this.#scale));
    const after = this.#toImagePoint(anchor);
    this.#panBy(after.map((value, axis) => (value - before[axis]) * this.#scale));
  }

  render() {
    const ratio = devicePixelRatio;
    const context = resetCanvas(this.#canvas, this.#canvasSize);
    if (!this.#image) return;
    const scale = this.#scale;
    const [left, top] = this.#toImagePoint([0, 0]);
    context.scale(ratio * scale, ratio * scale);
    context.translate(-left, -top);
    context.imageSmoothingEnabled = scale < 3;
    context.drawImage(this.#image, 0, 0);
    if (this.#tool === "pan" && !this.#drawing) return;

    context.lineCap = context.lineJoin = "round";
    context.strokeStyle = "#ff2828a0";
    for (const { radius, points } of this.#drawing?.strokes ?? []) {
      context.lineWidth = 2 * radius;
      context.beginPath();
      for (const point of [points[0], ...points]) context.lineTo(...point);
      context.stroke();
    }
    context.lineWidth = 2 / scale;
    context.strokeStyle = "#ffe600";
    const region = this.#tool === "region" ? (this.#drag?.box ?? this.#region) : this.#region;
    if (region) context.strokeRect(...region);
    if (this.#drawing) {
      const [x, y, width, height] = this.#drawing.box;
      context.strokeStyle = "#3ce65a";
      context.beginPath();
      const [radiusX, radiusY] = [width / 2, height / 2];
      if (this.#drawing.ellipse) context.ellipse(x + radiusX, y + radiusY, radiusX, radiusY, 0, 0, 2 * Math.PI);
      else context.rect(x, y, width, height);
      context.stroke();
    }
  }

  get #canvasSize() {
    const { width, height } = this.#canvas.getBoundingClientRect();
    return [width, height];
  }

  get #imageSize() {
    return [this.#image.width, this.#image.height];
  }

  get #scale() {
    return this.#zoom * Math.min(...this.#canvasSize.map((side, axis) => side / this.#imageSize[axis]));
  }

  #getCanvasPoint(event) {
    const { left, top } = this.#canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  #toImagePoint(point) {
    const [size, scale] = [this.#canvasSize, this.#scale];
    return point.map((value, axis) => this.#center[axis] * this.#imageSize[axis] + (value - size[axis] / 2) / scale);
  }

  #panBy(delta) {
    this.#center = this.#center.map((fraction, axis) => {
      const length = this.#imageSize[axis] * this.#scale;
      const margin = Math.min(this.#canvasSize[axis] / length, 1) / 2;
      return Math.min(Math.max(fraction - delta[axis] / length, margin), 1 - margin);
    });
    this.render();
  }

  #onPointerDown(event) {
    if (!this.#image) return;
    this.#canvas.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, this.#getCanvasPoint(event));
    this.#cancelDrag(); // A second pointer starts a pinch, which discards the first one's drag.
    if (this.#tool === "pan" || event.button !== 0 || this.#pointers.size > 1) return;
    const start = this.#toImagePoint(this.#getCanvasPoint(event));
    this.#drag = { start, previousDrawing: this.#drawing };
    if (this.#tool === "paint" && this.#drawing) {
      const stroke = { radius: Math.min(Math.max(this.#brushRadius / this.#scale, 0.5), 1000), points: [start] };
      this.#drawing = { ...this.#drawing, strokes: [...this.#drawing.strokes, stroke] };
      this.render();
    }
  }

  #onPointerMove(event) {
    const previous = this.#pointers.get(event.pointerId);
    if (!previous || !this.#image) return;
    const current = this.#getCanvasPoint(event);
    const other = [...this.#pointers.values()].find((point) => point !== previous);
    this.#pointers.set(event.pointerId, current);
    if (this.#drag) return this.#extendDrag(this.#toImagePoint(current));
    this.#panBy(current.map((value, axis) => (value - previous[axis]) / this.#pointers.size));
    if (other) {
      const midpoint = current.map((value, axis) => (value + other[axis]) / 2);
      this.zoomBy(getDistance(current, other) / Math.max(getDistance(previous, other), 1), midpoint);
    }
  }

  #extendDrag(point) {
    if (this.#tool === "paint") {
      const stroke = this.#drawing?.strokes.at(-1);
      if (stroke && getDistance(point, stroke.points.at(-1)) > stroke.radius / 3) stroke.points.push(point);
    } else {
      const [[x0, x1], [y0, y1]] = this.#imageSize.map((side, axis) =>
        [this.#drag.start[axis], point[axis]]
          .map((value) => Math.round(Math.min(Math.max(value, 0), side)))
          .sort((a, b) => a - b),
      );
      // A tap or pointer jitter must not replace the drawing.
      if (Math.min(x1 - x0, y1 - y0) * this.#scale < MIN_DRAG_SIZE) return;
      const box = (this.#drag.box = [x0, y0, x1 - x0, y1 - y0]);
      if (this.#tool !== "region") this.#drawing = { box, ellipse: this.#tool === "ellipse", strokes: [] };
    }
    this.render();
  }

  #onPointerUp(event) {
    this.#pointers.delete(event.pointerId);
    if (event.type === "pointercancel") this.#cancelDrag();
    if (this.#tool === "region" && this.#drag?.box) this.#onRegion((this.#region = this.#drag.box));
    this.#drag = null;
  }

  #cancelDrag() {
    if (this.#drag) this.#drawing = this.#drag.previousDrawing;
    this.#drag = null;
    this.render();
  }
}

const getDistance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
