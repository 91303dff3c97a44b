// The supervision tree, with Executions counted rather than listed.

import { fill, find, fromTemplate } from "./dom.js";
import { counted, whole } from "./format.js";
import { Rows } from "./rows.js";

/** @import { Actors } from "./api.js" */
/** @import { Sample } from "./metrics.js" */

/** @typedef {{key: string, depth: number, name: string, load: string, restarts?: number}} Branch */

/** @type {Record<string, string>} */
const NAMES = {
  router: "Router",
  pool: "Thread pool",
  worker: "Workers",
  upstream: "Upstreams",
  background: "Background work",
  session: "Sessions",
};
const MOST_LEAVES = 4;

/** @type {Rows<Branch>} */
const rows = new Rows(find("#tree"), {
  key: (branch) => branch.key,
  create({ depth }) {
    const row = fromTemplate("branch");
    row.dataset.depth = String(depth);
    return row;
  },
  update(row, { name, load, restarts }) {
    const tag = restarts ? counted(restarts, "restart") : "";
    fill(row, { ".actor": name, ".tag": tag, ".load": load });
  },
  retire: (row) => fill(row, { ".load": "gone" }),
});

/** @param {Actors} actors @param {Sample} [sample] @returns {Branch[]} */
function branches({ kind, count, busiest }, sample) {
  const head = { key: kind, name: NAMES[kind] ?? kind, restarts: sample?.restarts.get(kind) };
  const total = (/** @type {string} */ family) => sample?.totals.get(family) ?? 0;
  if (kind === "router") {
    return [{ ...head, depth: 0, load: counted(busiest[0]?.executions ?? 0, "execution") }];
  }
  if (kind === "pool") {
    return [{ ...head, depth: 1, load: counted(total("callboard_pool_threads"), "thread") }];
  }
  if (kind !== "session") return [{ ...head, depth: 1, load: `${whole(count)} alive` }];

  // A session has an actor only while it is busy.
  const asleep = Math.max(0, total("mcp_sessions") - count);
  const load = `${whole(count)} awake, ${whole(asleep)} asleep`;
  const leaves = busiest.slice(0, MOST_LEAVES).map(({ id, executions }) => ({
    key: String(id),
    depth: 2,
    name: `Session ${id}`,
    load: counted(executions, "execution"),
  }));
  if (count > leaves.length) {
    leaves.push({ key: "more", depth: 2, name: `${whole(count - leaves.length)} more`, load: "" });
  }
  return [{ ...head, depth: 1, load }, ...leaves];
}

/** @param {Actors[]} tree @param {Sample} [sample] */
export function showTree(tree, sample) {
  rows.show(tree.flatMap((actors) => branches(actors, sample)));
}
