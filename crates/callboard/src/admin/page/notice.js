// One line over the foot of the page, where it moves nothing.

import { find, setText } from "./dom.js";

const FLASH_MS = 8000;

let [standing, passing, timer] = ["", "", 0];

const render = () => setText(find("#notice"), standing || passing);

/** Says something until it is replaced. @param {string} text */
export function announce(text) {
  standing = text;
  render();
}

/** Says something for a few seconds. @param {string} text */
export function flash(text) {
  passing = text;
  render();
  clearTimeout(timer);
  if (text) timer = setTimeout(flash, FLASH_MS, "");
}
