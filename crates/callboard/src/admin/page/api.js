// What the page asks of the server. Addresses are relative, so a proxy may add a prefix.

/**
 * @typedef {object} Call
 * @property {number} id
 * @property {string} kind
 * @property {string} name
 * @property {"running" | "queued" | "asking"} state
 * @property {number} seconds
 * @property {number | null} attempt
 * @property {string | null} client
 * @property {number | null} done
 * @property {number | null} total
 * @property {string | null} message
 */

/**
 * @typedef {object} Failure
 * @property {string} at
 * @property {string} kind
 * @property {string} name
 * @property {string} outcome
 * @property {number | null} call
 * @property {number | null} seconds
 * @property {string | null} traceId
 */

/**
 * @typedef {object} Actors
 * @property {string} kind
 * @property {number} count
 * @property {{id: number, executions: number}[]} busiest
 */

/**
 * @typedef {object} State
 * @property {{name: string, version: string, isReady: boolean, stall: string | null, seconds: number}} server
 * @property {number} running
 * @property {number} matching
 * @property {Call[]} calls
 * @property {Failure[]} failures
 * @property {Actors[]} tree
 */

const TOKEN_KEY = `callboard-token:${location.pathname}`;
const PATIENCE_MS = 15_000;

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

let token = "";
try {
  token = sessionStorage.getItem(TOKEN_KEY) ?? "";
} catch {
  // Storage is blocked.
}

export const hasToken = () => token !== "";

/** @param {string} text */
export function setToken(text) {
  // A header holds bytes, and fetch throws on anything wider.
  token = String.fromCharCode(...new TextEncoder().encode(text.trim()));
  try {
    if (token) sessionStorage.setItem(TOKEN_KEY, token);
    else sessionStorage.removeItem(TOKEN_KEY);
  } catch {
    // The token then lasts until a reload.
  }
}

// The link that the server logs brings the token. It is not left in the address, which gets shared.
const linked = new URLSearchParams(location.hash.slice(1)).get("token");
if (linked) {
  setToken(linked);
  history.replaceState(null, "", location.pathname + location.search);
}

/** @param {string} path */
async function ask(path, method = "GET") {
  const response = await fetch(path, {
    method,
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  const text = await response.text();
  if (response.ok) return text;
  // A proxy's error page is no use as a message.
  const isPlain = response.headers.get("Content-Type")?.startsWith("text/plain");
  throw new Refusal(response.status, isPlain ? text.trim() : `HTTP ${response.status}.`);
}

/** @param {string} find @returns {Promise<State>} */
export async function fetchState(find) {
  return JSON.parse(await ask(`api/state?find=${encodeURIComponent(find)}`));
}

export const fetchMetrics = () => ask("metrics");

/** @param {number} id */
export const cancel = (id) => ask(`api/cancel/${id}`, "POST");
