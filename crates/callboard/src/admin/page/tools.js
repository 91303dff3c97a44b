// The table of tools.

import { draw } from "./chart.js";
import { fill, find, fromTemplate, setText } from "./dom.js";
import { amount, counted, latency, percent, rate, whole } from "./format.js";
import { mean, quantile } from "./history.js";
import { Rows } from "./rows.js";

/** @import { History, Point } from "./history.js" */
/** @import { Tool, Usage } from "./metrics.js" */

/**
 * @typedef {object} Line
 * @property {string} name
 * @property {Tool} tool
 * @property {number} rate
 * @property {boolean} isIdle Whether no call ended in the window.
 * @property {Usage} usage The window's, or all since the start if the tool is idle.
 * @property {Point[]} trend
 */

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {string} help
 * @property {(line: Line) => number} value
 * @property {(value: number) => string} format
 * @property {(value: number) => string} [tone]
 * @property {boolean} [isCurrent] Whether it is about now even when the tool is idle.
 */

/** Common hosts warn at the first size, and cut or refuse a result at the second. */
const tokenTone = (/** @type {number} */ n) => (n > 25_000 ? "bad" : n > 10_000 ? "warn" : "");

/** @type {Column[]} */
const COLUMNS = [
  { title: "Calls/s", help: "Calls that ended, a second", value: (it) => it.rate, format: rate },
  {
    title: "Errors",
    help: "The share of calls that failed, timed out or were refused",
    value: ({ usage }) => usage.errors / usage.calls,
    format: percent,
    tone: (share) => (share >= 0.05 ? "bad" : share > 0 ? "warn" : ""),
  },
  {
    title: "p50",
    help: "The median duration, estimated from buckets",
    value: ({ usage }) => quantile(usage.seconds, 0.5),
    format: latency,
  },
  {
    title: "p99",
    help: "The duration that 99 calls in 100 stay under, estimated from buckets",
    value: ({ usage }) => quantile(usage.seconds, 0.99),
    format: latency,
  },
  {
    title: "In flight",
    help: "Calls running or queued now",
    value: ({ tool }) => tool.inFlight,
    format: whole,
    isCurrent: true,
  },
  {
    title: "Tokens in",
    help: "Tokens in a call's arguments, on average",
    value: ({ usage }) => mean(usage.input),
    format: amount,
  },
  {
    title: "Tokens out",
    help: "Tokens that the model reads in a result, on average",
    value: ({ usage }) => mean(usage.output),
    format: amount,
    tone: tokenTone,
  },
  {
    title: "p99 out",
    help: "The tokens that 99 results in 100 stay under, estimated from buckets",
    value: ({ usage }) => quantile(usage.output, 0.99),
    format: amount,
    tone: tokenTone,
  },
  {
    title: "Definition",
    help: "Tokens in the tool's definition, which the model reads in every conversation",
    value: ({ tool }) => tool.definition,
    format: amount,
    isCurrent: true,
  },
];

const panel = find("#tools");
/** @type {Line[]} */
let lines = [];
/** With no column, the order is by name. @type {{column?: Column, sign: number}} */
let order = { column: COLUMNS[0], sign: -1 };
let filter = "";

/** @type {Rows<Line>} */
const rows = new Rows(panel, {
  key: (line) => line.name,
  create({ name }) {
    const row = fromTemplate("tool");
    row.append(...COLUMNS.map(() => document.createElement("td")));
    fill(row, { ".name": name });
    find(".name", row).title = name;
    return row;
  },
  update(row, line) {
    fill(row, { ".tag": line.tool.stuck ? `${whole(line.tool.stuck)} stuck` : "" });
    draw(row, line.trend);
    COLUMNS.forEach((column, index) => {
      const [cell, value] = [row.children[index + 1], column.value(line)];
      const isFaint = !value || (line.isIdle && !column.isCurrent);
      setText(cell, column.format(value));
      cell.className = isFaint ? "faint" : (column.tone?.(value) ?? "");
    });
  },
});

const headings = [undefined, ...COLUMNS].map((column) => {
  const heading = find("thead tr", panel).appendChild(document.createElement("th"));
  const button = heading.appendChild(document.createElement("button"));
  heading.scope = "col";
  button.textContent = column?.title ?? "Tool";
  button.title = column?.help ?? "";
  button.addEventListener("click", () => {
    order = { column, sign: order.column === column ? -order.sign : column ? -1 : 1 };
    rows.release();
    render();
  });
  return { heading, column };
});

/** Unknown values come last either way. @param {Line} a @param {Line} b */
function compare(a, b) {
  const byName = a.name.localeCompare(b.name, "en", { numeric: true });
  if (!order.column) return order.sign * byName;
  const [x, y] = [a, b].map(order.column.value);
  return (
    Number(Number.isNaN(x)) - Number(Number.isNaN(y)) ||
    order.sign * (x - y) ||
    b.tool.inFlight - a.tool.inFlight ||
    b.tool.calls - a.tool.calls ||
    byName
  );
}

function render() {
  const shown = lines.filter((line) => line.name.toLowerCase().includes(filter));
  rows.show(shown.sort(compare));
  for (const { heading, column } of headings) {
    const direction = order.sign > 0 ? "ascending" : "descending";
    heading.ariaSort = column === order.column ? direction : null;
  }
  const count = `${filter ? `${shown.length} of ` : ""}${counted(lines.length, "tool")}`;
  fill(panel, {
    ".note": `${count} · the last minute, or in grey since the start`,
    ".empty": filter ? "No tool matches." : "This server has no tools.",
  });
}

/** @param {string} text */
export function filterTools(text) {
  filter = text;
  rows.release();
  render();
}

/** @param {History} history */
export function showTools(history) {
  lines = [...(history.latest?.tools ?? [])].map(([name, tool]) => {
    const { usage, seconds } = history.recent(name);
    const isIdle = usage.calls === 0;
    const trend = isIdle
      ? []
      : history.trend((after, before) => {
          const [now, then] = [after, before].map((it) => it.tools.get(name)?.calls ?? 0);
          return (now - then) / (after.at - before.at);
        });
    return { name, tool, rate: usage.calls / seconds, isIdle, usage: isIdle ? tool : usage, trend };
  });
  render();
}
