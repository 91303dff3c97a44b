// The whole server's figures, each over a chart.

import { draw } from "./chart.js";
import { fill, find, fromTemplate } from "./dom.js";
import { amount, counted, latency, percent, rate, whole } from "./format.js";
import { mean, quantile } from "./history.js";

/** @import { History } from "./history.js" */
/** @import { Sample, Usage } from "./metrics.js" */

/**
 * @typedef {object} Tile
 * @property {string} title
 * @property {string} tone
 * @property {(usage: Usage, seconds: number) => number} measure
 * @property {(value: number) => string} format
 * @property {(recent: Usage, ever: Usage) => string} note
 */

/** @type {Tile[]} */
const TILES = [
  {
    title: "Calls a second",
    tone: "accent",
    measure: (usage, seconds) => usage.calls / seconds,
    format: rate,
    note: (_, ever) => `${amount(ever.calls)} in all`,
  },
  {
    title: "Errors",
    tone: "bad",
    measure: (usage, seconds) => (seconds ? usage.errors / (usage.calls || 1) : NaN),
    format: percent,
    note: (_, ever) => `${amount(ever.errors)} in all`,
  },
  {
    title: "Latency, p99",
    tone: "warn",
    measure: (usage) => quantile(usage.seconds, 0.99),
    format: latency,
    note: ({ seconds }) => (seconds.count ? `p50 ${latency(quantile(seconds, 0.5))}` : "no calls"),
  },
  {
    title: "Output tokens a second",
    tone: "teal",
    measure: (usage, seconds) => usage.output.sum / seconds,
    format: rate,
    note: ({ output }) => (output.count ? `${amount(mean(output))} a call` : ""),
  },
];

/** @param {Sample} sample */
const inFlight = (sample) => [...sample.tools.values()].reduce((n, it) => n + it.inFlight, 0);

/** @param {{title: string, tone: string}} tile */
function create({ title, tone }) {
  const tile = find("#overview").appendChild(fromTemplate("tile"));
  tile.classList.add(tone);
  fill(tile, { h2: title, b: whole(NaN) });
  return tile;
}

const tiles = TILES.map(create);
const loadTile = create({ title: "In flight", tone: "violet" });

/** @param {History} history */
export function showOverview(history) {
  const { latest } = history;
  if (!latest) return;
  const { usage, seconds } = history.recent();
  TILES.forEach(({ measure, format, note }, index) => {
    fill(tiles[index], { b: format(measure(usage, seconds)), ".note": note(usage, latest.all) });
    draw(tiles[index], history.overallTrend(measure));
  });
  const sessions = counted(latest.totals.get("mcp_sessions") ?? 0, "session");
  fill(loadTile, { b: whole(inFlight(latest)), ".note": sessions });
  draw(loadTile, history.trend(inFlight));
}
