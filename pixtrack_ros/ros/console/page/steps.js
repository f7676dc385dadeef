// Derives the five steps from the console's state. Nothing here accesses the DOM.

import { capitalize, getFileName, isCalibrated } from "./readings.js";

// Why a command that needs the stage at rest is blocked, or "".
export function getBusyReason({ servo, job }) {
  if (job.ok === null) return "Wait for the job, or press Stop.";
  return servo.running && servo.values.state === "enabled" ? "The servo is enabled: press Stop." : "";
}

// For each step: `isDone`, a `note`, and if they apply, `isRunning`, a `blockedReason` and the job's `error`.
export function getSteps(tracker, state, hasDrawing, isStale) {
  const { servo, job, allow_motion } = state;
  const { target_id, target, goal, saved, target_file } = tracker.values;
  const hasGoal = goal !== "none";
  const busyReason = getBusyReason(state);
  const noTargetReason = target_id ? "" : "Teach first.";
  const noMotionReason =
    (!servo.running && "No servo is running.") || (!allow_motion && "Start the console with allow_motion.") || busyReason;
  const error = Number(servo.values.calibration_error_um);
  const calibrated = error ? `Calibrated, held-out error ${error.toFixed(2)} µm.` : "Calibrated.";
  const taught = target === "nothing to note" ? "Taught." : `Taught: ${target}.`;
  const wasAligned = job.name === "align" && !!job.ok && !isStale;
  const path = tracker.parameters.target_file;
  const unsaved = path ? `Not saved. Saves to ${getFileName(path)}.` : "Set the tracker's parameter target_file.";
  const steps = {
    teach: {
      isDone: !!target_id && !hasDrawing,
      note: hasDrawing ? "Teaches the drawn region." : taught,
      blockedReason: hasDrawing ? busyReason : "Drag a box around the part.",
    },
    calibrate: {
      isDone: isCalibrated(servo),
      note: isCalibrated(servo) ? calibrated : "Moves the stage back and forth.",
      blockedReason: noMotionReason || noTargetReason,
    },
    goal: {
      isDone: !!target_id && hasGoal,
      note: hasGoal ? "The goal is set." : "The part's current pose becomes the goal.",
      blockedReason: noTargetReason || busyReason,
    },
    save: {
      isDone: saved === "true",
      note: saved === "true" ? `Saved as ${getFileName(target_file)}.` : unsaved,
      blockedReason: noTargetReason,
    },
    align: {
      isDone: servo.running ? wasAligned : tracker.aligned && !isStale,
      note: wasAligned ? `${capitalize(job.message)}.` : "Moves the part to the goal.",
      blockedReason:
        noMotionReason || (!isCalibrated(servo) && "Calibrate first.") || (!hasGoal && "Set the goal first."),
    },
  };
  if (job.ok === false) steps[job.name].error = job.message;
  if (job.ok === null) steps[job.name] = { isRunning: true, blockedReason: "Running…" };
  return steps;
}
