// Derives the displayed text from the console's state. Nothing here accesses the DOM.

export const capitalize = (text) => text && text[0].toUpperCase() + text.slice(1);
export const getFileName = (path) => path.split("/").pop();

// Seconds after which a measurement is stale.
export const getStaleTimeout = (tracker) => (tracker.parameters.stall_time ?? 0.5) + 1;

// Why the tracker's measurement is stale, or "" if it is current. `stateAge` is in seconds.
export function getStaleReason(tracker, stateAge) {
  if (!tracker) return "No tracker is running";
  if (!tracker.running) return "The tracker is not running";
  if (tracker.values.state === "stalled" || tracker.status.state === "stalled") return "The camera has stalled";
  if (tracker.parameters.triggered) return "";
  return tracker.status.age + stateAge > getStaleTimeout(tracker) ? "No recent measurement" : "";
}

export const isCalibrated = (servo) => servo.running && servo.values.calibration_residual_um !== "none";
const formatFixed = (value, digits) => (+value.toFixed(digits)).toFixed(digits); // Never "-0".
const formatDegrees = (radians) => `${formatFixed((radians * 180) / Math.PI, 3)}°`;

// The calibrated servo's offset, which combines all targets, or else the tracker's own.
export function getOffset(tracker, servo) {
  const { deadband, deadband_angle } = servo.parameters;
  const { tolerance_x, tolerance_y, tolerance_angle } = tracker.parameters;
  const [{ offset }, tolerances] = isCalibrated(servo)
    ? [servo, [deadband, deadband, deadband_angle]]
    : [tracker, [tolerance_x, tolerance_y, tolerance_angle]];
  // An offset that is older than the last status belongs to an earlier image.
  if (!offset || !tracker.status.values.goal || offset.age > tracker.status.age + 0.5) return null;
  const [x, y, , , , angle] = offset.value;
  // The tracker's offset is 0 on an axis that it does not measure.
  const measuredAxes = tracker.status.values.measured.split(",");
  const isMeasured = ["x", "y", "angle"].map((axis) => isCalibrated(servo) || measuredAxes.includes(axis));
  const texts = [formatFixed(1e6 * x, 1), formatFixed(1e6 * y, 1), formatDegrees(angle)];
  const [xText, yText, angleText] = texts.map((text, axis) => (isMeasured[axis] ? text : "–"));
  return {
    ratios: [x, y, angle].map((value, axis) => (isMeasured[axis] ? value / Math.max(tolerances[axis] ?? 0, 1e-9) : NaN)),
    text: `x ${xText}, y ${yText} µm, ${angleText}`,
    caption: `tolerance ${+(1e6 * tolerances[0]).toPrecision(3)} µm and ${formatDegrees(tolerances[2])}`,
  };
}

// The tilt relative to the goal.
export function getTilt({ offset, status }) {
  if (status.values.tilt === "ambiguous") return "ambiguous";
  if (status.values.tilt !== "measured") return "not measured";
  if (!status.values.goal) return "needs a goal";
  const [x, y] = offset && offset.age <= status.age + 0.5 ? offset.value.slice(3, 5) : [0, 0];
  // The tracker publishes exactly 0 for a tilt that is too uncertain.
  return x || y ? `x ${formatDegrees(x)}, y ${formatDegrees(y)}` : "not measured";
}

// The header's warning about motion. `state` is null without a connection.
export function getActivity(state, isStopping) {
  if (isStopping) return "The stage may move: stopping";
  if (!state || (!state.servo.running && state.servo.values.state)) return "The stage's state is unknown";
  if (state.job.ok === null) return `The stage may move: ${state.job.name === "align" ? "aligning" : "calibrating"}`;
  return state.servo.values.state === "enabled" ? "The stage may move: enabled" : "";
}

// The node's name, relative to the servo's namespace if it is inside it.
export function getShortName(name, servo) {
  const namespace = servo.name.slice(0, servo.name.lastIndexOf("/") + 1);
  return name.startsWith(namespace) ? name.slice(namespace.length) : name;
}

// Files in the products' directory are named as in the list of products.
export function formatNotice({ name, notice, parameters }, servo) {
  const directory = (parameters.target_file ?? "").replace(/[^/]*$/, "");
  return `${getShortName(name, servo)}: ${notice.replaceAll(` ${directory}`, " ")}.`;
}

export function getHealth({ trackers, servo }) {
  return [...trackers, servo].map(({ name: fullName, running, healthy, diagnosis, values, parameters, notice }) => {
    const name = getShortName(fullName, servo);
    // A node that never ran is no error: the servo is optional.
    if (!running) return { text: `${name} is not running.`, isOk: !values.state };
    if (notice && diagnosis === notice) return { text: `${name}: see the notice above.`, isOk: true };
    const rate = values.rate_hz && !parameters.triggered ? `, ${Math.round(values.rate_hz)} Hz` : "";
    return { text: `${name}: ${healthy ? `no problem${rate}` : diagnosis}.`, isOk: healthy };
  });
}
