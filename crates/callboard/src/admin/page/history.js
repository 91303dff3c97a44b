// Turns samples of ever-growing counters into figures for the recent past. NaN means unknown.

import { unusedTool } from "./metrics.js";

/** @import { Histogram, Sample, Usage } from "./metrics.js" */

/** @typedef {{at: number, value: number}} Point */

/** What the figures and the charts cover. */
export const WINDOW_SECONDS = 60;
/** What one point of a chart averages over. */
const SMOOTHING_SECONDS = 5;

/** @param {Usage} usage @param {Usage} other @param {1 | -1} sign @returns {Usage} */
function combine(usage, other, sign) {
  /** @param {Histogram} a @param {Histogram} b */
  const both = (a, b) => {
    const buckets = new Map(a.buckets);
    for (const [bound, n] of b.buckets) buckets.set(bound, (buckets.get(bound) ?? 0) + sign * n);
    return { sum: a.sum + sign * b.sum, count: a.count + sign * b.count, buckets };
  };
  return {
    calls: usage.calls + sign * other.calls,
    errors: usage.errors + sign * other.errors,
    seconds: both(usage.seconds, other.seconds),
    input: both(usage.input, other.input),
    output: both(usage.output, other.output),
  };
}

/** Interpolates within a bucket, as Prometheus does. @param {Histogram} of @param {number} q */
export function quantile(of, q) {
  if (of.count <= 0) return NaN;
  const rank = q * of.count;
  let [lower, below] = [0, 0];
  for (const [bound, count] of of.buckets) {
    if (count >= rank) return lower + ((bound - lower) * (rank - below)) / (count - below);
    [lower, below] = [bound, count];
  }
  return lower;
}

/** @param {Histogram} of */
export const mean = (of) => of.sum / of.count;

/** @typedef {Sample & {all: Usage}} Entry */

export class History {
  /** Oldest first. @type {Entry[]} */
  #entries = [];

  /** @param {Sample} sample */
  add(sample) {
    /** @type {Usage} */
    let all = unusedTool();
    for (const tool of sample.tools.values()) all = combine(all, tool, 1);
    const last = this.#entries.at(-1);
    const started = (/** @type {Sample} */ it) => it.totals.get("process_start_time_seconds");
    if (last && (started(last) !== started(sample) || last.all.calls > all.calls)) {
      this.#entries = [];
    }
    const oldest = sample.at - WINDOW_SECONDS - 2 * SMOOTHING_SECONDS;
    this.#entries = [...this.#entries.filter((entry) => entry.at >= oldest), { ...sample, all }];
  }

  get latest() {
    return this.#entries.at(-1);
  }

  /**
   * What happened in the window, to one tool or to all.
   * @param {string} [tool]
   */
  recent(tool) {
    const last = this.#entries[this.#entries.length - 1];
    const first = this.#since(last.at - WINDOW_SECONDS);
    const pick = (/** @type {Entry} */ it) =>
      tool === undefined ? it.all : (it.tools.get(tool) ?? unusedTool());
    return { usage: combine(pick(last), pick(first), -1), seconds: last.at - first.at };
  }

  /**
   * A chart's points, each from a sample and one a little before it. Now is at 0.
   * @param {(after: Entry, before: Entry) => number} measure
   * @returns {Point[]}
   */
  trend(measure) {
    const now = this.latest?.at ?? 0;
    return this.#entries.map((entry, index) => {
      // Samples from a slow server can be further apart than the smoothing.
      const previous = this.#entries[index - 1] ?? entry;
      const before = this.#since(Math.min(previous.at, entry.at - SMOOTHING_SECONDS));
      return { at: entry.at - now, value: measure(entry, before) };
    });
  }

  /** @param {(usage: Usage, seconds: number) => number} measure */
  overallTrend(measure) {
    return this.trend((after, before) =>
      measure(combine(after.all, before.all, -1), after.at - before.at),
    );
  }

  /** @param {number} time */
  #since(time) {
    return this.#entries.find((entry) => entry.at >= time) ?? this.#entries[0];
  }
}
