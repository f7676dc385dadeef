// The table of the last inspection.

import { $, createElement, setChildren, setText } from "./dom.js";
import { capitalize } from "./readings.js";

// A count has no decimal point.
const formatValue = (text = "") => (text.includes(".") ? Number(text).toFixed(4) : text || "–");

function createRows({ name, nominal_mm, measured_mm, sigma_mm, tolerance_mm, passed, reason }) {
  const hasTolerance = Number(tolerance_mm) > 0;
  const limits = [sigma_mm, tolerance_mm].map((text) => (hasTolerance ? text : ""));
  const texts = [name, ...[nominal_mm, measured_mm, ...limits].map(formatValue)];
  const rows = [createElement("tr", {}, ...texts.map((text) => createElement("td", {}, text)))];
  if (reason) rows.push(createElement("tr", {}, createElement("td", { colSpan: 5 }, capitalize(reason))));
  return createElement("tbody", { className: passed === "1" ? "" : "error" }, ...rows);
}

// `inspection` is null if there is none for the piece in view.
export function renderInspection(inspection) {
  $("features").hidden = !inspection;
  if (!inspection) return setText($("verdict"), "No result for this piece: press Inspect.", "");
  const { features, feature_count, failed_count, age } = inspection;
  const verdict = failed_count ? `Failed ${failed_count} of ${feature_count}` : `Passed all ${feature_count}`;
  const limit = features.length < feature_count ? ` The first ${features.length} are listed.` : "";
  setText($("verdict"), `${verdict} features, ${Math.round(age)} s ago.${limit}`, failed_count ? "error" : "ok");
  setChildren($("features"), [null, ...features], (feature) => (feature ? createRows(feature) : createHeader()));
}

function createHeader() {
  const cells = ["mm", "Nominal", "Measured", "Sigma", "± Limit"].map((text) => createElement("th", {}, text));
  return createElement("thead", {}, createElement("tr", {}, ...cells));
}
