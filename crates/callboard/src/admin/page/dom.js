// Clients choose some of what is shown, so the page is built from templates and text alone.

/** @param {string} selector @param {ParentNode} within */
export function find(selector, within = document) {
  const found = within.querySelector(selector);
  if (!found) throw new Error(`The page has no ${selector}`);
  return /** @type {HTMLElement} */ (found);
}

/** @param {string} id */
export function fromTemplate(id) {
  const template = /** @type {HTMLTemplateElement} */ (find(`template#${id}`));
  return document.importNode(find("*", template.content), true);
}

/**
 * Leaves text that has not changed alone, which keeps a selection and spares a layout.
 * @param {Element} element @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Sets the text at each selector. @param {ParentNode} within @param {Record<string, string>} texts */
export function fill(within, texts) {
  for (const [selector, text] of Object.entries(texts)) setText(find(selector, within), text);
}
