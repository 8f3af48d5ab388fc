// A form, built from an action's schema, that runs the action as a pipeline of one step.

import { runLink } from "../core/address.js";
import { settle } from "../core/api.js";
import { component, h } from "../core/dom.js";
import { asText } from "../core/format.js";
import { act, field, loading, notice, select, statusBadge, submit } from "./controls.js";
import { resultView } from "./values.js";

const typesOf = (schema) => (schema.anyOf ?? [schema]).flatMap((option) => option.type ?? []);

function control(name, schema, required) {
  const types = typesOf(schema);
  const choices =
    schema.enum ??
    schema.anyOf?.find((option) => option.enum)?.enum ??
    (types[0] === "boolean" && [true, false]);
  const props = { name, required };
  if (choices)
    return select(
      props,
      Object.fromEntries([
        ["", required ? "Choose…" : "Default"],
        ...choices.map((choice) => [asText(choice), asText(choice)]),
      ]),
    );
  const placeholder =
    schema.default == null
      ? types.filter((type) => !["string", "null"].includes(type)).join(" or ")
      : asText(schema.default);
  return h("textarea", { ...props, placeholder, rows: 1, spellcheck: "false" });
}

function parse(name, text, schema) {
  if (typesOf(schema).includes("string")) return text;
  try {
    return JSON.parse(text);
  } catch {
    if (!typesOf(schema).length) return text;
    throw new Error(`${name} takes ${typesOf(schema)[0]}, written as JSON.`);
  }
}

export const trial = component("div.stack", ({ agent, action }, redraw) => {
  const schemas = action.schema.properties;
  const entries = Object.entries(schemas ?? { input: { description: "Text or JSON." } });
  let [run, busy] = [null, false];

  async function start(texts) {
    const given = entries
      .filter(([name]) => texts[name])
      .map(([name, schema]) => [name, parse(name, texts[name], schema)]);
    const values = Object.fromEntries(given);
    const op = agent.actions.length ? { op: action.name } : {};
    const input = schemas ? { ...op, ...values } : (values.input ?? op);
    [run, busy] = [null, true];
    redraw();
    try {
      run = await settle({
        pipeline: { name: `Try ${agent.id}`, steps: [{ id: "try", agent: agent.id, input }] },
      });
    } finally {
      busy = false;
      redraw();
    }
  }

  return () => [
    h(
      "form.trial",
      { onsubmit: act(start) },
      entries.map(([name, schema]) => {
        const required = action.schema.required?.includes(name);
        return field(
          [name, !required && h("span.muted", {}, " optional")],
          control(name, schema, required),
          schema.description,
        );
      }),
      h(
        "div.actions",
        {},
        submit("Try it"),
        action.risk !== "read" && h("small.muted", {}, "It runs at once, with no approval."),
      ),
    ),
    busy && loading(),
    run && [
      h("div.actions", {}, statusBadge(run.status), h("a", { href: runLink(run.id) }, "Open the run")),
      run.error && notice("failed", run.error),
      run.steps[0]?.result != null && resultView(run.steps[0].result),
    ],
  ];
});
