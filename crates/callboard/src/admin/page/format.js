// Numbers as people read them. One that is unknown is a dash.

const DASH = "–";
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/** @param {(value: number) => string} format */
const orDash = (format) => (/** @type {number} */ value) =>
  Number.isFinite(value) ? format(value) : DASH;

/** @param {number} value */
const rough = (value) => (value < 10 ? String(+value.toFixed(1)) : WHOLE.format(value));

export const whole = orDash(WHOLE.format);

export const amount = orDash((value) => (value < 10_000 ? WHOLE : SHORT).format(value));

export const rate = orDash((value) => {
  if (value < 1) return String(+value.toFixed(2));
  return value < 10 ? rough(value) : amount(value);
});

export const percent = orDash((share) =>
  share > 0 && share < 0.001 ? "<0.1%" : `${rough(share * 100)}%`,
);

export const latency = orDash((seconds) => {
  if (seconds < 0.001) return `${rough(seconds * 1e6)} µs`;
  if (seconds < 1) return `${rough(seconds * 1e3)} ms`;
  if (seconds < 120) return `${rough(seconds)} s`;
  return seconds < 7200 ? `${rough(seconds / 60)} min` : `${rough(seconds / 3600)} h`;
});

export const age = orDash((seconds) => {
  const [s, m, h, d] = [1, 60, 3600, 86_400].map((unit) => Math.floor(seconds / unit));
  if (d) return `${d}d ${h % 24}h`;
  if (h) return `${h}h ${m % 60}m`;
  return m ? `${m}m ${s % 60}s` : `${s}s`;
});

/** @param {Date} when */
export const clock = (when) =>
  when.toDateString() === new Date().toDateString()
    ? when.toLocaleTimeString([], { hourCycle: "h23" })
    : when.toLocaleString([], { hourCycle: "h23", dateStyle: "medium", timeStyle: "short" });

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
