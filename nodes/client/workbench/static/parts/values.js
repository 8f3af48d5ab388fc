// Inputs, results and logs, always as text.

import { component, h, render } from "../core/dom.js";
import { asText, number, visible } from "../core/format.js";
import { isRecord } from "../core/json.js";
import { state } from "../core/state.js";
import { coloured } from "../core/terminal.js";
import { linkButton } from "./controls.js";

const SHOWN = 20_000;

const inColour = (text) =>
  coloured(text).map(({ text, classes }) => (classes ? h("span", { class: classes }, text) : text));

/** From the start of a line, where the text has one. */
function ending(text) {
  const start = Math.max(0, text.length - SHOWN);
  return text.slice(start && (text.indexOf("\n", start) + 1 || start)) || text.slice(start);
}

/** @typedef {{text: string, draw: (text: string) => unknown, fromEnd?: boolean, props?: object}} Props */

/** With `fromEnd`, it shows the text's end and follows that, unless the reader has scrolled up. */
const folded = component("div.folded", (/** @type {Props} */ _) => {
  const shown = state({ whole: false });
  let drawn;
  return ({ text, draw, fromEnd, props }) => {
    const isCut = !shown.whole && text.length > SHOWN;
    const part = fromEnd ? ending(text) : text.slice(0, SHOWN);
    const wanted = isCut ? part : text;
    const fill = (element) => {
      if (wanted === drawn) return;
      const isFollowing = fromEnd && element.scrollHeight - element.scrollTop - element.clientHeight < 24;
      render(element, draw((drawn = wanted)));
      if (isFollowing) element.scrollTop = element.scrollHeight;
    };
    return [
      h("pre", { tabindex: 0, ...props, fill }),
      isCut && linkButton(`Show all ${number(text.length)} characters`, () => (shown.whole = true)),
    ];
  };
});

function fields(value, { keep = (_) => true, ...options }) {
  const block = (item) => folded({ text: asText(item), draw: visible, ...options });
  if (!isRecord(value)) return block(value);
  const entries = Object.entries(value).filter(([, item]) => keep(item));
  if (!entries.length) return h("p.muted", {}, "Empty");
  return h(
    "dl.fields",
    {},
    entries.map(([name, item]) =>
      h("div", { key: name }, h("dt", {}, visible(name)), h("dd", {}, block(item))),
    ),
  );
}

/** Exactly what an agent gets, with nothing left out or disguised. */
export const inputView = (value) => fields(value, {});

/** The cause of a failure is at the end of what was printed, so that is shown with `fromEnd`. */
export const resultView = (value, fromEnd = false) =>
  fields(value, { draw: inColour, fromEnd, keep: (item) => item !== "" && item !== null });

export const logView = (text, label = "Output") =>
  folded({
    text,
    draw: inColour,
    fromEnd: true,
    props: { class: "log", role: "log", "aria-label": label },
  });

export const errorView = (text) => folded({ text, draw: inColour, fromEnd: true, props: { class: "error" } });
