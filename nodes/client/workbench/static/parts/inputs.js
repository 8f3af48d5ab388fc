// A step's input as a form: text as text, and any other value as JSON.

import { h } from "../core/dom.js";
import { takeFocus } from "../core/focus.js";
import { asText } from "../core/format.js";
import { isRecord, parseTyped } from "../core/json.js";
import { bound, state } from "../core/state.js";
import { field } from "./controls.js";

const OTHERS = "Other fields";

/** A text area has only line feeds. */
const asShown = (value) => asText(value).replace(/\r\n?/g, "\n");

/** Each line that is still there ends as it did, and a new one as the line above it. */
function withLineEnds(edited, before) {
  const lines = [...before.matchAll(/(?<=^|[\r\n])([^\r\n]*)(\r\n?|\n)/g)];
  const unused = Map.groupBy(lines.toReversed(), ([, text]) => text);
  let usual = before.match(/\r?\n/)?.[0] ?? "\n";
  return edited.replace(/(?<=^|\n)([^\n]*)\n/g, (_, text) => {
    const end = unused.get(text)?.pop()?.[2] ?? usual;
    if (end !== "\r") usual = end;
    return text + end;
  });
}

export class InputForm {
  #others = state({ text: "" });
  #original;
  #texts;

  constructor(input) {
    this.#original = input;
    this.#texts = state(
      Object.fromEntries(Object.entries(input).map(([name, value]) => [name, asShown(value)])),
    );
  }

  /** The input that the fields show, or why there is none. */
  read() {
    try {
      const others = parseTyped(OTHERS, this.#others.text.trim() || "{}");
      if (!isRecord(others)) return { problem: `${OTHERS} must be a JSON object.` };
      const own = Object.keys(this.#original).map((name) => [name, this.#value(name)]);
      return { input: { ...Object.fromEntries(own), ...others } };
    } catch (error) {
      return { problem: error.message };
    }
  }

  #value(name) {
    const [before, text] = [this.#original[name], this.#texts[name]];
    if (text === asShown(before)) return before;
    if (typeof before !== "string") return parseTyped(name, text);
    return withLineEnds(text, before);
  }

  draw() {
    const box = (props) => h("textarea.code", { rows: 1, spellcheck: "false", ...props });
    const names = Object.keys(this.#original);
    return [
      names.map((name) =>
        field(name, box({ ...bound(this.#texts, name), whenAdded: name === names.at(-1) && takeFocus })),
      ),
      h(
        "details",
        {},
        h("summary", {}, OTHERS),
        box({ ...bound(this.#others, "text"), "aria-label": OTHERS, placeholder: '{"name": "value"}' }),
      ),
    ];
  }
}
