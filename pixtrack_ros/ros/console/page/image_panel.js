// The camera's image, its drawing tools, and the banner that marks it as not live.

import { fetchResource, getTime, sleep } from "./api.js";
import { $, setText } from "./dom.js";
import { closeRecord } from "./failures.js";
import { getStaleTimeout } from "./readings.js";
import { Viewer } from "./viewer.js";

const HINTS = {
  pan: "Drag to pan. Scroll or pinch to zoom.",
  box: "Drag a box around the part, with a small margin, and press Teach.",
  ellipse: "Drag an ellipse around the part, with a small margin, and press Teach.",
  paint: "In the box, paint over what is not the part, and press Teach.",
  region: "Drag a box around the possible positions of the part's center.",
};

export class ImagePanel {
  #viewer;
  #getTracker;
  #source = {}; // The tracker's name, and the kind of image.
  #displayed = { stamp: "", time: 0 };
  #drawings = new Map(); // Of the trackers that are not selected.

  constructor(getTracker, onRegion) {
    this.#getTracker = getTracker;
    const viewer = (this.#viewer = new Viewer($("view"), onRegion));
    for (const button of $("tools").querySelectorAll("[data-tool]")) button.onclick = () => this.selectTool(button.dataset.tool);
    $("zoom-in").onclick = () => viewer.zoomBy(2);
    $("zoom-out").onclick = () => viewer.zoomBy(0.5);
    $("zoom-fit").onclick = () => viewer.zoomBy(0);
    $("brush").oninput = () => viewer.setBrushRadius(Number($("brush").value));
    $("undo").onclick = () => viewer.undoStroke();
    this.#pollImage();
  }

  get drawing() {
    return this.#viewer.drawing;
  }

  selectTool(tool) {
    closeRecord();
    this.#viewer.selectTool(tool);
    this.#updateSource();
  }

  discardDrawing(tool = "pan") {
    this.#viewer.setDrawing(null);
    this.selectTool(tool);
  }

  // Each tracker keeps its drawing while another one is selected.
  switchTracker(previousName, { name, values }) {
    this.#drawings.set(previousName, this.drawing);
    this.#viewer.setDrawing(this.#drawings.get(name) ?? null);
    this.selectTool(values.target_id ? "pan" : "box");
  }

  render(tracker, servo, staleReason, isBusy) {
    const { tool } = this.#viewer;
    this.#updateSource();
    this.#renderStatus(tracker, staleReason);
    for (const button of $("tools").querySelectorAll("[data-tool]")) {
      button.ariaPressed = button.dataset.tool === tool;
      button.disabled = button.dataset.tool === "paint" && !this.drawing;
    }
    setText($("hint"), HINTS[tool]);
    $("brush-label").hidden = $("undo").hidden = tool !== "paint";
    $("discard").hidden = !this.drawing;
    $("clear-region").hidden = tool !== "region";
    $("trigger").hidden = !tracker?.parameters.triggered;
    $("trigger").disabled = !servo?.running || !servo.parameters.camera_trigger || isBusy;
    const region = tracker?.parameters.search_region;
    this.#viewer.setRegion(region ? region.split(",").map(Number) : null);
  }

  // Only the full image is in camera pixels. Without a target, the debug image has nothing to add.
  #updateSource() {
    const tracker = this.#getTracker();
    if (!tracker) return;
    const kind = this.#viewer.tool === "pan" && !this.drawing && tracker.values.target_id ? "debug" : "full";
    if (tracker.name === this.#source.tracker && kind === this.#source.kind) return;
    this.#source = { tracker: tracker.name, kind };
    this.#displayed = { stamp: "", time: getTime() };
    this.#viewer.setImage(null);
  }

  #renderStatus(tracker, staleReason) {
    const period = this.#source.kind === "full" ? 0.5 : 1 / (tracker?.parameters.debug_rate ?? 1);
    const isTriggered = !!tracker?.parameters.triggered;
    const imageAge = getTime() - this.#displayed.time;
    const isStale = tracker && imageAge > getStaleTimeout(tracker) + Math.max(period, isTriggered ? 1 : 0);
    const noImageText = isTriggered ? "No image: trigger the camera" : "No recent image";
    const warning = staleReason || (isStale ? noImageText : "");
    const { age } = tracker?.status ?? {};
    const ageText = age > 1e8 ? "Not live: take a picture" : `Not live: the image is from ${Math.round(age)} s ago`;
    $("frame").classList.toggle("stale", !!warning);
    setText($("stale"), warning || ageText);
    $("stale").hidden = !warning && !isTriggered;
  }

  async #pollImage() {
    for (;;) {
      await sleep(60);
      const [source, requestTime] = [this.#source, getTime()];
      try {
        const query = { ...source, shown: this.#displayed.stamp };
        const response = this.#getTracker()?.running && (await fetchResource("image", query, 20000));
        if (response?.status !== 200) continue;
        const image = await createImageBitmap(await response.blob());
        if (source !== this.#source) continue;
        this.#displayed = { stamp: response.headers.get("X-Stamp"), time: requestTime - response.headers.get("X-Age") };
        this.#viewer.setImage(image);
      } catch {
        await sleep(500); // Meanwhile `#renderStatus` marks the image as stale.
      }
    }
  }
}
