// Inputs, results and logs, always as text.

import { component, h } from "../core/dom.js";
import { asText, number, terminal, visible } from "../core/format.js";

const SHOWN = 20_000;
const COLOURED_LINES = 2000;
const isRecord = (value) => value && typeof value === "object" && !Array.isArray(value);

const folded = component("div.folded", (_, redraw) => {
  let whole = false;
  const unfold = () => {
    whole = true;
    redraw();
  };
  return ({ text, clean }) => [
    h("pre", { tabindex: 0 }, clean(whole ? text : text.slice(0, SHOWN))),
    !whole &&
      text.length > SHOWN &&
      h("button.link", { type: "button", onclick: unfold }, `Show all ${number(text.length)} characters`),
  ];
});

const block = (value, clean) => folded({ text: asText(value), clean });

function fields(value, clean, keep) {
  if (!isRecord(value)) return block(value, clean);
  const entries = Object.entries(value).filter(([, item]) => keep(item));
  if (!entries.length) return h("p.muted", {}, "Empty");
  return h(
    "dl.fields",
    {},
    entries.map(([name, item]) =>
      h("div", { key: name }, h("dt", {}, clean(name)), h("dd", {}, block(item, clean))),
    ),
  );
}

/** Exactly what an agent gets, with nothing left out or disguised. */
export const inputView = (value) => fields(value, visible, () => true);
export const resultView = (value) => fields(value, terminal, (item) => item !== "" && item !== null);

/** Live output, which follows its end unless the reader has scrolled up. */
export const logView = (text) =>
  h("pre.log", {
    tabindex: 0,
    "aria-label": "Output",
    fill(element) {
      const following = element.scrollHeight - element.scrollTop - element.clientHeight < 24;
      const shown = terminal(text);
      if (element.textContent === shown) return;
      element.textContent = shown;
      if (following) element.scrollTop = element.scrollHeight;
    },
  });

export function diffView(diff) {
  let body = false; // a removed line that starts with "--" is not a file header
  const kind = (line) => {
    if (line.startsWith("@@")) body = true;
    return (body && { "+": "added", "-": "removed", "@": "hunk", " ": "" }[line[0]]) ?? "";
  };
  const lines = diff.replace(/\n$/, "").split(/\r?\n/);
  if (lines.length > COLOURED_LINES) return block(diff, visible);
  return h(
    "pre.diff",
    { tabindex: 0, "aria-label": "The change" },
    lines.map((line) => h("span", { class: kind(line) }, `${visible(line)}\n`)),
  );
}
