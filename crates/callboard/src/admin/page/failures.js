// The latest failures, newest first.

import { fill, find, fromTemplate } from "./dom.js";
import { clock, latency } from "./format.js";
import { Rows } from "./rows.js";

/** @import { Failure } from "./api.js" */

/** The other outcomes are the caller's doing, or a tool's own answer. */
const FAULTS = ["crash", "timeout", "overloaded", "failed"];

const panel = find("#failures");

/** @type {Rows<Failure>} */
export const failureRows = new Rows(panel, {
  key: ({ at, name, call }) => `${at} ${name} ${call}`,
  create({ at, kind, name, outcome, call, seconds, traceId }) {
    const row = fromTemplate("failure");
    const facts = [
      kind !== "tool" && kind,
      call !== null && `#${call}`,
      seconds !== null && `after ${latency(seconds)}`,
      traceId && `trace ${traceId}`,
    ];
    fill(row, {
      ".name": name,
      ".tag": outcome.replaceAll("_", " "),
      ".facts": facts.filter(Boolean).join(" · "),
      time: clock(new Date(at)),
    });
    find(".tag", row).classList.add(FAULTS.includes(outcome) ? "bad" : "warn");
    find("time", row).title = at;
    return row;
  },
  update() {},
});

/** @param {Failure[]} failures @param {string} filter */
export function showFailures(failures, filter) {
  const matches = (/** @type {Failure} */ it) =>
    it.name.toLowerCase().includes(filter) || String(it.call) === filter;
  failureRows.show(failures.filter(matches));
  fill(panel, { ".empty": failures.length ? "No recent failure matches." : "Nothing has failed." });
}
