// Polls the server, and hands what it says to each part of the page.

import { Refusal, fetchMetrics, fetchState, hasToken, setToken } from "./api.js";
import { callRows, showCalls } from "./calls.js";
import { fill, find } from "./dom.js";
import { failureRows, showFailures } from "./failures.js";
import { age, clock, whole } from "./format.js";
import { History } from "./history.js";
import { parse } from "./metrics.js";
import { announce } from "./notice.js";
import { showOverview } from "./overview.js";
import { filterTools, showTools } from "./tools.js";
import { showTree } from "./tree.js";

/** @import { State } from "./api.js" */

const POLL_MS = 1000;
const TYPING_MS = 150;
/** Metrics cost the server more than the state does. */
const METRICS_SECONDS = 1.5;
const STATUS = { live: "Ready", unready: "Not ready", lost: "Unreachable", locked: "Locked" };

const filterBox = /** @type {HTMLInputElement} */ (find("#filter"));
const tokenBox = /** @type {HTMLInputElement} */ (find("#token"));
const history = new History();
/** @type {{at: Date, uptime: number, filter: string} | undefined} */
let shown;
/** Counts polls, so that one which has been overtaken shows nothing. */
let turn = 0;
let timer = 0;

const now = () => performance.now() / 1000;
const filterText = () => filterBox.value.trim().replace(/^#/, "").toLowerCase();

/** @param {keyof typeof STATUS} link */
function setLink(link, notice = "") {
  document.body.dataset.link = link;
  fill(document, { "#status": STATUS[link] });
  announce(notice);
}

/** @param {State} state @param {string} filter */
function show(state, filter) {
  const { name, version, seconds, isReady, stall } = state.server;
  // A server that has restarted gives the same ids to other calls.
  if (document.body.dataset.link === "lost" || seconds < (shown?.uptime ?? 0)) callRows.clear();
  if (filter !== shown?.filter) [callRows, failureRows].forEach((rows) => rows.release());
  shown = { at: new Date(), uptime: seconds, filter };

  const memory = history.latest?.totals.get("process_resident_memory_bytes");
  const about = [version, `up ${age(seconds)}`, memory && `${whole(memory / 2 ** 20)} MiB`];
  fill(document, {
    title: `${name} · Callboard`,
    "#server": name,
    "#about": about.filter(Boolean).join(" · "),
  });
  showCalls(state, filter !== "");
  showFailures(state.failures, filter);
  showTree(state.tree, history.latest);
  setLink(isReady && !stall ? "live" : "unready", stall ? `No call can run: ${stall}.` : "");
}

function lock() {
  fill(document, { "#refusal": hasToken() ? "The server refused that token." : "" });
  setToken("");
  setLink("locked");
  callRows.clear();
  tokenBox.focus();
}

/** @param {unknown} error */
function lose(error) {
  const why = error instanceof Refusal ? error.message : "The server is not answering.";
  const stale = shown ? ` This is how it was at ${clock(shown.at)}.` : "";
  setLink("lost", `${why}${stale} Trying again…`);
  for (const button of callRows.list.querySelectorAll("button")) button.ariaDisabled = "true";
}

async function poll() {
  const [mine, started, filter] = [turn, now(), filterText()];
  try {
    const isDue = started - (history.latest?.at ?? -Infinity) >= METRICS_SECONDS;
    const [state, metrics] = await Promise.all([fetchState(filter), isDue && fetchMetrics()]);
    if (mine !== turn) return;
    if (metrics) {
      history.add(parse(metrics, started));
      showOverview(history);
      showTools(history);
    }
    show(state, filter);
  } catch (error) {
    if (mine !== turn) return;
    if (error instanceof Refusal && error.status === 401) return lock();
    lose(error);
  }
  // A server that is slow to answer is asked less often, and a hidden tab asks nothing.
  if (!document.hidden) pollIn(Math.max(POLL_MS, (now() - started) * 1000));
}

/** @param {number} ms */
function pollIn(ms) {
  turn += 1;
  clearTimeout(timer);
  timer = setTimeout(poll, ms);
}

filterBox.addEventListener("input", () => {
  filterTools(filterText());
  pollIn(TYPING_MS);
});
find("#unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(tokenBox.value);
  tokenBox.value = "";
  pollIn(0);
});
document.addEventListener("visibilitychange", () => {
  if (!document.hidden && document.body.dataset.link !== "locked") pollIn(0);
});
pollIn(0);
