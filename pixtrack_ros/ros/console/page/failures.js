// The recent failures, with their images, and the counts of passes and failures.

import { fetchResource } from "./api.js";
import { $, createElement, setChildren, setText } from "./dom.js";
import { capitalize } from "./readings.js";

const KINDS = { rejected: "Rejected piece", lost: "Lost target", inspection: "Failed inspection", job: "Failed job" };

const formatTitle = ({ kind, time }) => `${KINDS[kind] ?? kind}, ${new Date(time).toLocaleString()}`;

async function drawImage(canvas, tracker, name) {
  try {
    const response = await fetchResource("failure_image", { tracker, name }, 10000);
    const image = await createImageBitmap(await response.blob());
    [canvas.width, canvas.height] = [image.width, image.height];
    canvas.getContext("2d").drawImage(image, 0, 0);
    image.close();
  } catch {
    canvas.hidden = true; // The reason is still listed.
  }
}

function createItem(failure) {
  const canvas = createElement("canvas", { width: 0, height: 0 });
  if (failure.has_image) drawImage(canvas, failure.tracker, failure.name);
  const title = createElement("b", {}, formatTitle(failure));
  const text = createElement("span", {}, title, capitalize(failure.reason));
  return createElement("li", {}, createElement("button", { onclick: () => openRecord(failure) }, canvas, text));
}

function openRecord(failure) {
  const canvas = createElement("canvas", { width: 0, height: 0 });
  drawImage(canvas, failure.tracker, failure.name);
  $("record-image").replaceChildren(canvas);
  setText($("record-text"), `Not live. ${formatTitle(failure)}: ${failure.reason}. Record ${failure.name}`);
  $("record").hidden = false;
}

export function closeRecord() {
  $("record").hidden = true;
}

// `tracker` is null while its state is unknown.
export function renderFailures(tracker, servo) {
  const failures = tracker?.failures ?? [];
  const counts = [["Tracker", tracker], ["Servo", servo]]
    .filter(([, node]) => node?.running && node.values.passed)
    .map(([label, { values }]) => `${label}: ${values.passed} passed, ${values.failed} failed.`);
  setText($("failure-count"), failures.length ? ` (${failures.length})` : "");
  setText($("counts"), counts.join(" ") || "–");
  if ($("failures-pane").hidden) return;
  setChildren($("failures"), failures.map((failure) => ({ ...failure, tracker: tracker.name })), createItem);
}
