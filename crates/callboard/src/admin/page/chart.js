// A small chart of the window, from zero up.

import { find, fromTemplate } from "./dom.js";
import { WINDOW_SECONDS } from "./history.js";

/** @import { Point } from "./history.js" */

/** Until the window has filled, what there is gets the width. */
const LEAST_SECONDS = 10;

/**
 * Draws in the chart under `within`. An unknown value leaves a gap.
 * @param {HTMLElement} within @param {Point[]} points
 */
export function draw(within, points) {
  if (!within.querySelector(".line")) find(".chart", within).replaceWith(fromTemplate("chart"));
  const known = points.filter((point) => Number.isFinite(point.value));
  const top = Math.max(0, ...known.map((point) => point.value)) || 1;
  const span = Math.min(WINDOW_SECONDS, Math.max(LEAST_SECONDS, -(known[0]?.at ?? 0)));

  /** @type {number[][][]} */
  const runs = [[]];
  for (const { at, value } of points) {
    const place = [100 + (100 * at) / span, 97 - (88 * value) / top];
    if (Number.isFinite(value)) runs[runs.length - 1].push(place.map((it) => +it.toFixed(1)));
    else runs.push([]);
  }
  const drawn = runs.filter((run) => run.length > 0);
  const paths = {
    ".line": drawn.map((run) => `M${run.join("L")}h0`),
    ".area": drawn.map((run) => `M${run[0][0]},100L${run.join("L")}V100Z`),
  };
  for (const [selector, parts] of Object.entries(paths)) {
    const [path, shape] = [find(selector, within), parts.join("")];
    if (path.getAttribute("d") !== shape) path.setAttribute("d", shape);
  }
}
