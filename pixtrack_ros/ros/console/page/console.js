// Polls the console's state, sends the commands, and renders the page's panels.

import { fetchResource, getTime, postCommand, sleep } from "./api.js";
import { $, createElement, setChildren, setChoices, setMessage, setText } from "./dom.js";
import { closeRecord, renderFailures } from "./failures.js";
import { ImagePanel } from "./image_panel.js";
import { renderInspection } from "./inspection.js";
import { Plot } from "./plot.js";
import { ProductPanel } from "./products.js";
import { closePrompts, requestConfirmation } from "./prompts.js";
import {
  capitalize, formatNotice, getActivity, getHealth, getOffset, getShortName, getStaleReason, getTilt,
} from "./readings.js";
import { LastResponse } from "./responses.js";
import { getBusyReason, getSteps } from "./steps.js";
import { StopRequest } from "./stop.js";

const CONNECTION_TIMEOUT = 1.5; // Seconds without a state.

let state = null;
let stateTime = getTime();
let connectionError = "";
let selectedName = ""; // Of the tracker.

const getTracker = () => state?.trackers.find((tracker) => tracker.name === selectedName);
const pendingCommands = new Set();
const lastResponse = new LastResponse();
const stopRequest = new StopRequest();
const plot = new Plot($("plot"));
const imagePanel = new ImagePanel(getTracker, (box) => runCommand("region", { box }));
const productPanel = new ProductPanel(runCommand, sendCommand, () => imagePanel.discardDrawing("box"));

function selectTracker(name) {
  const [previousName, tracker] = [selectedName, state.trackers.find((tracker) => tracker.name === name)];
  if (name === previousName || !tracker) return;
  selectedName = name;
  closePrompts();
  productPanel.closeList();
  plot.clear();
  imagePanel.switchTracker(previousName, tracker);
}

function selectPane(name) {
  for (const tab of $("tabs").children) {
    tab.ariaSelected = tab.dataset.pane === name;
    $(`${tab.dataset.pane}-pane`).hidden = tab.dataset.pane !== name;
  }
  closeRecord();
}

// Resolves to a result with an empty message if the user declines.
async function sendCommand(name, fields = {}) {
  // The drawing is read for each request, since it may change while the question is open.
  const makeRequest = () => ({ tracker: selectedName, ...(name === "teach" ? imagePanel.drawing : fields) });
  lastResponse.clear();
  const result = await postCommand(name, makeRequest());
  if (!result.confirmation) return result;
  const isConfirmed = await requestConfirmation(result.message, result.confirmation.replace ? "Replace" : "Go on");
  return isConfirmed ? postCommand(name, { ...makeRequest(), ...result.confirmation }) : { ok: false, message: "" };
}

// `source` is the element that shows the response: a step, "actions" or "alert".
async function runCommand(name, fields = {}, source = "alert") {
  pendingCommands.add(name);
  const result = await sendCommand(name, fields);
  pendingCommands.delete(name);
  lastResponse.store(source, result);
  return result;
}

async function runStep(name) {
  if (pendingCommands.has(name)) return;
  stopRequest.clearError();
  closePrompts();
  closeRecord();
  const { ok, message } = await runCommand(name, {}, name);
  if (!ok || name !== "teach") return;
  lastResponse.store("alert", { ok: false, message }); // Empty unless teaching is still pending.
  imagePanel.discardDrawing();
}

async function runAction(name) {
  if (pendingCommands.has(name)) return;
  if (name === "inspect") selectPane("inspection");
  const { ok, message } = await runCommand(name, {}, "actions");
  // Only the table shows a verdict, since it is removed as soon as the piece changes.
  if (name === "inspect" && (ok || message.startsWith("failed:"))) lastResponse.clear("actions");
}

function renderHeader(isConnected) {
  const names = state?.trackers.map((tracker) => tracker.name) ?? [];
  setChoices($("trackers"), names, selectedName, selectTracker, (name) => getShortName(name, state.servo));
  setText($("activity"), getActivity(isConnected ? state : null, stopRequest.isPending && !stopRequest.isLost));
  const { ok, message } = lastResponse.get("alert");
  const alert = isConnected ? (ok ? "" : capitalize(message)) : connectionError;
  setMessage($("alert"), stopRequest.error || alert, stopRequest.error ? "urgent" : "");
  const notices = isConnected ? state.trackers.filter(({ running, notice }) => running && notice) : [];
  setMessage($("notice"), notices.map((tracker) => formatNotice(tracker, state.servo)).join(" "));
}

function renderReadings(tracker, staleReason) {
  const { state: mode, values } = (!staleReason && tracker.status) || { values: {} };
  const [isTracking, isWaiting] = [mode === "tracking", mode === "waiting"];
  const offset = staleReason ? null : getOffset(tracker, state.servo);
  setText($("state"), mode || (staleReason ? "stale" : "–"), isTracking ? "ok" : isWaiting ? "" : "error");
  setText($("score"), mode && !isWaiting ? Number(values.score).toFixed(2) : "–");
  // A coverage of 0 means that no fit was compared.
  setText($("coverage"), Number(values.coverage) ? Number(values.coverage).toFixed(2) : "–");
  setText($("sigma"), isTracking ? `${Number(values.sigma).toPrecision(2)} px` : "–");
  const reason = staleReason || (isWaiting ? "No target yet" : capitalize(values.reason ?? ""));
  setText($("reason"), reason, isWaiting ? "" : "error");
  setText($("offset"), offset?.text ?? "–");
  setText($("tilt"), isTracking ? getTilt(tracker) : "–");
  const noOffsetCaption = values.place ? "needs a calibration and a goal" : "not measured";
  plot.addSample(getTime(), offset?.ratios, offset?.caption ?? noOffsetCaption);
}

function renderSteps(tracker, staleReason) {
  const steps = tracker ? getSteps(tracker, state, !!imagePanel.drawing, !!staleReason) : {};
  const nextStep = Object.keys(steps).find((name) => !steps[name].isDone && !steps[name].blockedReason);
  for (const item of $("steps").children) {
    const { isDone, isRunning, note, blockedReason, error: jobError } = steps[item.id] ?? { blockedReason: "–" };
    const [isPending, { ok, message }] = [pendingCommands.has(item.id), lastResponse.get(item.id)];
    const error = tracker && !isRunning && !isPending && ((!ok && message) || jobError);
    const status = error ? "rejected" : isRunning ? "running" : isDone && !isPending ? "done" : "";
    item.className = `${status} ${item.id === nextStep ? "next" : ""}`;
    item.firstChild.disabled = !!blockedReason || isPending;
    setText(item.lastChild, error ? `${capitalize(error)}.` : (!isDone && blockedReason) || note);
  }
}

function renderActions(tracker, isBusy) {
  for (const button of $("actions").children) {
    const isBlocked = isBusy && (button.id === "inspect" || tracker?.parameters.triggered);
    button.disabled = !tracker?.values.target_id || isBlocked || pendingCommands.has(button.id);
  }
  const { ok, message } = lastResponse.get("actions");
  const { samples, negatives } = tracker?.values ?? {};
  const counts = samples ? `Samples: ${samples}. Negatives: ${negatives}.` : "";
  const note = tracker && message ? `${capitalize(message)}.` : counts;
  setText($("action-note"), note, ok || !message ? "" : "error");
}

function renderHealth(isConnected) {
  setChildren($("health"), isConnected ? getHealth(state) : [], ({ text, isOk }) =>
    createElement("li", { className: isOk ? "" : "error" }, text),
  );
}

function renderSimulator(simulator) {
  $("simulator").hidden = !simulator?.running;
  setChoices($("sim-products"), simulator?.products ?? [], simulator?.parameters.product, (name) => {
    $("sim-products").hidden = true;
    runCommand("load_product", { name });
  });
}

function render() {
  const stateAge = getTime() - stateTime;
  const isConnected = !!state && Math.abs(stateAge) <= CONNECTION_TIMEOUT;
  const tracker = getTracker();
  const onlineTracker = isConnected && tracker?.running ? tracker : null;
  const staleReason = isConnected ? getStaleReason(tracker, stateAge) : "No connection to the console";
  const isBusy = !isConnected || !!getBusyReason(state);
  renderHeader(isConnected);
  imagePanel.render(tracker, state?.servo, staleReason, isBusy);
  productPanel.render(onlineTracker, isBusy);
  renderReadings(tracker, staleReason);
  renderSteps(onlineTracker, staleReason);
  renderActions(onlineTracker, isBusy);
  renderInspection(staleReason || pendingCommands.has("inspect") ? null : tracker.inspection);
  renderFailures(onlineTracker, isConnected ? state.servo : null);
  renderHealth(isConnected);
  renderSimulator(state?.simulator);
}

async function pollState() {
  for (;; await sleep(100)) {
    try {
      const requestTime = getTime();
      const response = await fetchResource("state", { tracker: selectedName });
      const content = await response.json();
      connectionError = response.ok ? "" : `${capitalize(content.message)}.`;
      if (!response.ok) continue;
      [state, stateTime] = [content, requestTime];
      stopRequest.acknowledge(state.stop_ids);
      // A restarted console lists the trackers one by one, which must not change the selection.
      if (!selectedName && state.trackers.length) selectTracker(state.trackers[0].name);
      lastResponse.update(getTracker(), state.job);
    } catch {
      connectionError = "The console does not respond, so Stop will not reach the stage. Retrying.";
    }
  }
}

// On pointerdown, since a touch that slips produces no click. A keyboard's click has detail 0.
$("stop").onpointerdown = () => stopRequest.send();
$("stop").onclick = (event) => void (event.detail === 0 && stopRequest.send());
addEventListener("keydown", (event) => event.key === "Escape" && !event.repeat && stopRequest.send(), true);
// The second click of a double click has detail 2.
for (const item of $("steps").children) item.firstChild.onclick = (event) => event.detail < 2 && runStep(item.id);
for (const button of $("actions").children) button.onclick = (event) => event.detail < 2 && runAction(button.id);
for (const tab of $("tabs").children) tab.onclick = () => selectPane(tab.dataset.pane);
$("discard").onclick = () => {
  if (pendingCommands.has("teach")) closePrompts();
  lastResponse.clear("teach");
  imagePanel.discardDrawing();
};
$("view").addEventListener("pointerdown", () => lastResponse.clear("teach"));
$("clear-region").onclick = () => runCommand("region");
$("trigger").onclick = () => runCommand("trigger");
$("close-record").onclick = closeRecord;
$("load-piece").onclick = () => void runCommand("load_piece");
$("load-product").onclick = () => void ($("sim-products").hidden = !$("sim-products").hidden);

selectPane("offset");
setInterval(() => {
  stopRequest.retryIfUnacknowledged();
  render();
}, 100);
pollState();
