// A form, built from an action's schema, that runs the action as a pipeline of one step.

import { runLink } from "../core/address.js";
import { component, h } from "../core/dom.js";
import { asText } from "../core/format.js";
import { parseTyped } from "../core/json.js";
import { bound, state } from "../core/state.js";
import { act, button, field, notice, statusBadge, submit } from "./controls.js";
import { fileList } from "./files.js";
import { Launch } from "./launch.js";
import { ANSWERED, waitingCards } from "./progress.js";
import { steadyList } from "./steady.js";
import { errorView, logView, resultView } from "./values.js";

/** One input of the action. The form holds its text, or the position of its choice. */
class Input {
  constructor(name, schema, whole) {
    const resolved = (part) => (part.$ref ? (whole.$defs?.[part.$ref.split("/").at(-1)] ?? {}) : part);
    const options = (schema.anyOf ?? schema.oneOf ?? [schema])
      .map(resolved)
      .filter(({ type }) => type !== "null");
    const choicesOf = (option) =>
      option.enum ?? ("const" in option ? [option.const] : option.type === "boolean" && [true, false]);
    this.name = name;
    this.schema = schema;
    this.isRequired = Boolean(whole.required?.includes(name));
    this.types = options.flatMap((option) => option.type ?? []);
    this.choices = options.every(choicesOf) ? options.flatMap(choicesOf) : [];
    this.isText = !this.choices.length && this.types.includes("string");
  }

  /** An empty field leaves an optional input out. For required text, it is the empty text. */
  isGiven(text) {
    return Boolean(text) || (this.isRequired && this.isText);
  }

  value(text) {
    if (this.choices.length) return this.choices[text];
    if (this.isText) return text;
    try {
      return parseTyped(this.name, text);
    } catch (error) {
      if (this.types.length) throw error;
      return text;
    }
  }

  draw(form) {
    const props = { ...bound(form, this.name), required: this.isRequired && !this.isText };
    const preset = this.schema.default == null ? "" : asText(this.schema.default);
    const unchosen = this.isRequired ? "Choose…" : `Default${preset && ` (${preset})`}`;
    const option = (label, value) => h("option", { value: String(value) }, asText(label));
    const placeholder = preset || (this.isText ? "" : this.types.join(" or "));
    const control = this.choices.length
      ? h("select", props, option(unchosen, ""), this.choices.map(option))
      : h("textarea", {
          ...props,
          class: this.isRequired && "needed",
          placeholder,
          rows: 1,
          spellcheck: "false",
        });
    return field(
      [this.name, !this.isRequired && h("span.muted", {}, " optional")],
      control,
      this.schema.description,
    );
  }
}

/** @param {import("../core/watch.js").Watch} live */
function progress(live) {
  const { run } = live;
  if (!run) return null;
  const [{ id, result }] = run.steps;
  const output = live.attempts.get(id)?.at(-1)?.output;
  return [
    h(
      "div.actions",
      {},
      statusBadge(run.status),
      h("a", { href: runLink(run.id) }, "Open the run"),
      !run.ended && button("Cancel", live.cancel, { symbol: "cancelled" }),
    ),
    steadyList({ items: waitingCards(run, live), gone: ANSWERED }),
    run.status === "failed" && notice("failed", errorView(run.error ?? "")),
    fileList({ run: run.id, value: result }),
    result == null ? output && logView(output) : resultView(result, run.status === "failed"),
  ];
}

/** @typedef {{agent: Api["NodeDescriptor"], action: {name: string, risk?: string, schema?: any}}} Props */

export const trial = component("div.stack", (/** @type {Props} */ { agent, action }, { signal }) => {
  const schemas = action.schema?.properties;
  const inputs = Object.entries(schemas ?? { input: { description: "Text or JSON." } }).map(
    ([name, schema]) => new Input(name, schema, action.schema ?? {}),
  );
  const form = state(Object.fromEntries(inputs.map(({ name }) => [name, ""])));
  const launch = new Launch(signal);

  function start() {
    const given = inputs.filter((input) => input.isGiven(form[input.name]));
    const values = Object.fromEntries(given.map((input) => [input.name, input.value(form[input.name])]));
    const op = agent.actions?.length ? { op: action.name } : {};
    const step = {
      id: "try",
      agent: agent.id,
      literal: true,
      input: schemas ? { ...op, ...values } : (values.input ?? op),
    };
    return launch.start({ pipeline: { name: `Try ${agent.id}`, steps: [step] } });
  }

  return () => [
    h(
      "form.trial",
      { onsubmit: act(start) },
      inputs.map((input) => input.draw(form)),
      h(
        "div.actions",
        {},
        submit("Try it", "primary", { disabled: launch.isUnderWay }),
        action.risk !== "read" && h("small.muted", {}, "It runs at once, with no approval."),
      ),
    ),
    launch.live && progress(launch.live),
  ];
});
