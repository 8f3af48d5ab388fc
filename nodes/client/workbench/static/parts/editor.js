// A text area over a coloured, numbered copy of its text. Tab leaves it, as in any other field.

import { component, h } from "../core/dom.js";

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

/** Puts the caret at the start of a line of the page's editor. */
export function goToLine(line) {
  const area = /** @type {HTMLTextAreaElement} */ (document.querySelector(".editor textarea"));
  const start = area.value.split("\n", line - 1).reduce((sum, text) => sum + text.length + 1, 0);
  area.focus({ preventScroll: true });
  area.setSelectionRange(start, start);
  document.querySelector(".editor .bad")?.scrollIntoView({ block: "center", inline: "start" });
}

/** @typedef {{source: string, isLocked: boolean, badLine?: number | null, change: (source: string) => void}} Props */

export const editor = component("div.editor", (/** @type {Props} */ _, { element }) => {
  let isTyping = false; // then the caret's line stays in view, and not the mistake's
  const reveal = (line) => {
    const [inner, outer] = [line, element].map((each) => each.getBoundingClientRect());
    if (!isTyping && (inner.top < outer.top || inner.bottom > outer.bottom)) {
      element.scrollBy(-element.scrollLeft, inner.top - outer.top - outer.height / 2);
    }
  };
  return ({ source, isLocked, badLine, change }) => {
    const line = (text, at) =>
      at + 1 === badLine
        ? h("div.bad", { key: at, whenAdded: reveal }, coloured(text))
        : h("div", {}, coloured(text));
    const oninput = ({ target, inputType, data }) => {
      isTyping = inputType !== "insertFromPaste" && (data ?? "").trim().length <= 1;
      change(target.value);
    };
    return h(
      "div.sheet",
      {},
      h("div.lines", { "aria-hidden": true }, source.split("\n").map(line)),
      h("textarea", {
        value: source,
        readonly: isLocked,
        wrap: "off",
        spellcheck: "false",
        autocapitalize: "off",
        "aria-label": "Pipeline source",
        "aria-invalid": Boolean(badLine),
        oninput,
        onkeydown: keepIndent,
      }),
    );
  };
});
