import js from "@eslint/js";
import globals from "globals";

const page = ["**/admin/page/*.js"];
// Clients choose some of the console's text, so nothing there may parse markup.
const parsers = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "write"];

export default [
  js.configs.recommended,
  { ignores: page, languageOptions: { globals: globals.node } },
  {
    files: page,
    languageOptions: { globals: globals.browser },
    rules: { "no-restricted-properties": ["error", ...parsers.map((property) => ({ property }))] },
  },
];
