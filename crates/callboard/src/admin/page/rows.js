// A list whose rows are updated in place, and keep their places while someone points at them.

import { find } from "./dom.js";

const TOUCH_HOLD_MS = 4000;
/** Bounds a list that a pointer was left on. */
const MOST_HELD = 400;

/**
 * @template Item
 * @typedef {object} Kind
 * @property {(item: Item) => string | number} key
 * @property {(item: Item) => HTMLElement} create
 * @property {(row: HTMLElement, item: Item) => void} update
 * @property {(row: HTMLElement) => void} [retire] Marks a held row whose item has gone.
 * @property {boolean} [growsAtEnd] Whether new rows belong last, and so can join a held list.
 */

/** @template Item */
export class Rows {
  /** @type {Map<string | number, HTMLElement>} */
  #rows = new Map();
  #touchedAt = -Infinity;
  #isPointedAt = false;
  #isReleased = false;

  /** @param {HTMLElement} panel @param {Kind<Item>} kind */
  constructor(panel, kind) {
    this.panel = panel;
    this.list = find(".rows", panel);
    this.kind = kind;
    // Not :hover, which sticks after a tap.
    this.list.addEventListener("pointerenter", () => (this.#isPointedAt = true));
    this.list.addEventListener("pointerleave", (event) => {
      this.#isPointedAt = false;
      if (event.pointerType === "touch") this.#touchedAt = performance.now();
    });
  }

  /** Lets the next `show` move rows, as the user has asked for others. */
  release() {
    this.#isReleased = true;
  }

  clear() {
    this.#rows.clear();
    this.list.replaceChildren();
  }

  /** @param {Item[]} items */
  show(items) {
    const isHeld = !this.#isReleased && this.#isInUse();
    this.#isReleased = false;
    this.panel.classList.toggle("is-held", isHeld);

    const wanted = new Map(items.map((item) => [this.kind.key(item), item]));
    for (const [key, row] of this.#rows) {
      if (wanted.has(key)) continue;
      if (isHeld) {
        this.kind.retire?.(row);
      } else {
        row.remove();
        this.#rows.delete(key);
      }
    }

    let next = this.list.firstElementChild;
    for (const [key, item] of wanted) {
      let row = this.#rows.get(key);
      if (!row) {
        if (isHeld && !(this.kind.growsAtEnd && this.#rows.size < MOST_HELD)) continue;
        this.#rows.set(key, (row = this.kind.create(item)));
        this.list.append(row);
      }
      this.kind.update(row, item);
      if (isHeld) continue;
      if (row === next) next = row.nextElementSibling;
      else this.list.insertBefore(row, next);
    }
  }

  #isInUse() {
    return (
      (this.#isPointedAt && this.#rows.size > 0) ||
      this.list.querySelector(":focus-visible") !== null ||
      performance.now() - this.#touchedAt < TOUCH_HOLD_MS
    );
  }
}
