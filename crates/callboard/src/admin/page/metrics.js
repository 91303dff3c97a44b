// Reads what the page needs from the Prometheus text format.

/**
 * The buckets are cumulative, by upper bound.
 * @typedef {{sum: number, count: number, buckets: Map<number, number>}} Histogram
 */

/**
 * The figures of a tool that only grow.
 * @typedef {object} Usage
 * @property {number} calls
 * @property {number} errors
 * @property {Histogram} seconds
 * @property {Histogram} input
 * @property {Histogram} output
 */

/** @typedef {Usage & {inFlight: number, definition: number, stuck: number}} Tool */

/**
 * @typedef {object} Sample
 * @property {number} at In seconds, on the page's clock.
 * @property {Map<string, Tool>} tools
 * @property {Map<string, number>} restarts By kind of actor.
 * @property {Map<string, number>} totals Families in `SUMMED`, each added up over its labels.
 */

const NOT_ERRORS = ["ok", "input_required", "cancelled"];
const SUMMED = [
  "mcp_sessions",
  "callboard_pool_threads",
  "process_resident_memory_bytes",
  "process_start_time_seconds",
];
/** @type {Record<string, "seconds" | "input" | "output">} */
const HISTOGRAMS = {
  mcp_tool_duration_seconds: "seconds",
  mcp_tool_input_tokens: "input",
  mcp_tool_output_tokens: "output",
};
/** @type {Record<string, "inFlight" | "definition" | "stuck">} */
const GAUGES = {
  mcp_tool_in_flight: "inFlight",
  mcp_tool_definition_tokens: "definition",
  callboard_stuck_threads: "stuck",
};
const CALLS = "mcp_tool_calls_total";
const RESTARTS = "callboard_actor_restarts_total";

// With hundreds of tools the text is megabytes, so the pattern passes over the other families.
const FAMILIES = [CALLS, RESTARTS, ...SUMMED, ...Object.keys({ ...HISTOGRAMS, ...GAUGES })];
const LINE = new RegExp(`^(${FAMILIES.join("|")})(?:_(bucket|sum|count))?({.*})? (\\S+)$`, "gm");
const [TOOL, OUTCOME, KIND, BOUND] = ["tool", "outcome", "kind", "le"].map(
  (label) => new RegExp(`[{,]${label}="((?:[^"\\\\]|\\\\.)*)"`),
);

/** @returns {Tool} */
export function unusedTool() {
  const [seconds, input, output] = [0, 0, 0].map(() => ({ sum: 0, count: 0, buckets: new Map() }));
  return { calls: 0, errors: 0, seconds, input, output, inFlight: 0, definition: 0, stuck: 0 };
}

/** @param {string} text @param {number} at @returns {Sample} */
export function parse(text, at) {
  /** @type {Sample} */
  const sample = { at, tools: new Map(), restarts: new Map(), totals: new Map() };
  for (const [, family, part, labels = "", number] of text.matchAll(LINE)) {
    const label = (/** @type {RegExp} */ pattern) => pattern.exec(labels)?.[1] ?? "";
    const [name, value] = [label(TOOL), Number(number)];
    if (family === RESTARTS) {
      sample.restarts.set(label(KIND), value);
    } else if (!name) {
      sample.totals.set(family, (sample.totals.get(family) ?? 0) + value);
    } else {
      let tool = sample.tools.get(name);
      // A slice of the text would keep all of it alive for as long as the sample.
      if (!tool) sample.tools.set(structuredClone(name), (tool = unusedTool()));
      if (family === CALLS) {
        tool.calls += value;
        if (!NOT_ERRORS.includes(label(OUTCOME))) tool.errors += value;
      } else if (family in GAUGES) {
        tool[GAUGES[family]] = value;
      } else if (part === "sum" || part === "count") {
        tool[HISTOGRAMS[family]][part] = value;
      } else if (part === "bucket" && label(BOUND) !== "+Inf") {
        tool[HISTOGRAMS[family]].buckets.set(Number(label(BOUND)), value);
      }
    }
  }
  return sample;
}
