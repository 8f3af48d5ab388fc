// A text area over a coloured, numbered copy of its text. Tab leaves it, as in any other field.

import { h } from "../core/dom.js";

const TOKENS = /((?<=^|\s)#.*)|(\{\{[^{}]*\}\})|((?<=^|[\s{,])[\w.-]+(?=:(?:\s|$)))/g;
const KINDS = ["", "comment", "reference", "key"];
const LONGEST_COLOURED = 500;

function coloured(line) {
  if (line.length > LONGEST_COLOURED) return line;
  return line
    .split(TOKENS)
    .map((text, at) => (text && at % 4 ? h("span", { class: KINDS[at % 4] }, text) : text));
}

function keepIndent(event) {
  if (event.key !== "Enter" || event.ctrlKey || event.metaKey || event.isComposing) return;
  const before = event.target.value.slice(0, event.target.selectionStart);
  const [indent] = before.slice(before.lastIndexOf("\n") + 1).match(/^ *(- )?/);
  // The one way to insert text that Undo knows about.
  if (document.execCommand("insertText", false, `\n${" ".repeat(indent.length)}`)) event.preventDefault();
}

export function editor({ source, badLine, change }) {
  const lines = source
    .split("\n")
    .map((line, at) => h("div", { class: at + 1 === badLine && "bad" }, coloured(line)));
  return h(
    "div.editor",
    {},
    h(
      "div.sheet",
      {},
      h("div.lines", { "aria-hidden": true }, lines),
      h("textarea", {
        value: source,
        wrap: "off",
        spellcheck: "false",
        autocapitalize: "off",
        "aria-label": "Pipeline source",
        "aria-invalid": Boolean(badLine),
        oninput: (event) => change(event.target.value),
        onkeydown: keepIndent,
      }),
    ),
  );
}
