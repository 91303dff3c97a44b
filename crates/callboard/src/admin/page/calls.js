// Running calls and tasks, oldest first, each with a way to cancel it.

import { Refusal, cancel } from "./api.js";
import { fill, find, fromTemplate } from "./dom.js";
import { age, rate, whole } from "./format.js";
import { flash } from "./notice.js";
import { Rows } from "./rows.js";

/** @import { Call, State } from "./api.js" */

const STATES = { running: "", queued: "Queued", asking: "Waiting for the client’s answer" };

const panel = find("#calls");

/** @type {Rows<Call>} */
export const callRows = new Rows(panel, {
  key: (call) => call.id,
  growsAtEnd: true,
  create(call) {
    const row = fromTemplate("call");
    const kind = call.kind === "tool" ? "" : call.kind;
    fill(row, {
      ".name": call.name,
      ".tag": (call.attempt ?? 1) > 1 ? `${kind}, attempt ${call.attempt}` : kind,
      ".id": `#${call.id}`,
      ".client": call.client ?? "",
    });
    find(".name", row).title = call.name;
    find(".client", row).title = call.client ?? "";
    const button = find("button", row);
    button.ariaLabel = `Cancel ${call.name} #${call.id}`;
    button.addEventListener("click", (event) => {
      // Nothing held the rows still while a finger was on its way.
      const isTap = event instanceof PointerEvent && event.pointerType === "touch";
      if (!button.ariaDisabled && (!isTap || confirm(`${button.ariaLabel}?`))) stop(row, call);
    });
    return row;
  },
  update(row, { state, seconds, done, total, message }) {
    if (row.dataset.state === "ended") mark(row, "Cancel");
    row.dataset.state = state;
    const share = done !== null && total ? Math.min(1, Math.max(0, done / total)) : null;
    const figures = [done, total].flatMap((n) =>
      n === null ? [] : [Number.isInteger(n) ? whole(n) : rate(n)],
    );
    fill(row, {
      ".message": STATES[state] || message || "",
      ".done": figures.join(" / "),
      ".age": age(seconds),
    });
    find(".message", row).title = message ?? "";
    find(".bar", row).ariaValueNow = share === null ? null : String(Math.round(share * 100));
    find(".bar i", row).style.width = share === null ? "" : `${share * 100}%`;
  },
  retire(row) {
    row.dataset.state = "ended";
    if (!find("button", row).ariaDisabled) mark(row, "Ended");
  },
});

/**
 * Not `disabled`, which would drop the focus that holds the rows still.
 * @param {HTMLElement} row @param {"Cancel" | "Stopping" | "Cancelled" | "Ended"} word
 */
function mark(row, word) {
  fill(row, { button: word });
  find("button", row).ariaDisabled = word === "Cancel" ? null : "true";
}

/** @param {HTMLElement} row @param {Call} call */
async function stop(row, call) {
  mark(row, "Stopping");
  try {
    await cancel(call.id);
    mark(row, "Cancelled");
  } catch (error) {
    const isRefusal = error instanceof Refusal;
    mark(row, isRefusal && error.status === 404 ? "Ended" : "Cancel");
    const why = isRefusal ? error.message : "The server did not answer.";
    flash(`Could not cancel ${call.name} #${call.id}. ${why}`);
  }
}

/** @param {State} state @param {boolean} isFiltered */
export function showCalls({ calls, running, matching }, isFiltered) {
  callRows.show(calls);
  const notes = [isFiltered ? `${whole(matching)} of ${whole(running)}` : whole(running)];
  if (calls.length < matching) notes.push(`the oldest ${calls.length} are shown; filter for others`);
  fill(panel, {
    ".note": notes.join(" · "),
    ".empty": running ? "No running call matches." : "Nothing is running.",
  });
}
