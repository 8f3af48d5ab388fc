// A run's model calls, each with its prompt, its reply and its cost.

import { get } from "../core/api.js";
import { component, h } from "../core/dom.js";
import { capital, dollars, duration, number } from "../core/format.js";
import { Resource } from "../core/resource.js";
import { state } from "../core/state.js";
import { empty, facts, loaded, notice, statusIcon } from "./controls.js";
import { errorView, resultView } from "./values.js";

const said = (title, value) => h("section", {}, h("h3", {}, title), resultView(value));

function message({ role, content, ...rest }) {
  return said(
    capital(String(role)),
    Object.keys(rest).length ? { content: content ?? null, ...rest } : (content ?? ""),
  );
}

/** @param {Api["CallView"]} call */
const content = (call) =>
  h(
    "div.stack",
    {},
    facts("facts", {
      Model: [call.provider, call.model].filter(Boolean).join(" · "),
      "Tokens in": `${number(call.prompt_tokens)}${call.cached_tokens ? ` (${number(call.cached_tokens)} cached)` : ""}`,
      "Tokens out": number(call.completion_tokens),
    }),
    call.error && notice("failed", errorView(call.error)),
    call.truncated && notice("waiting", "A token limit cut the reply."),
    call.messages.map((each) => message(/** @type {any} */ (each))),
    call.tools.length > 0 && said("Tools", call.tools),
    call.reply && said("Reply", call.reply),
    call.tool_calls.length > 0 && said("Tool calls", call.tool_calls),
  );

export const callList = component("div.calls", (/** @type {{run: Run}} */ { run: { id } }, { signal }) => {
  const calls = new Resource(() => get("/api/runs/{run}/calls", { run: id }), signal, {
    concerns: () => false,
  });
  const open = state({}); // a prompt is drawn only once it is asked for

  /** @param {Api["CallView"]} call */
  const row = (call) =>
    h(
      "details",
      { key: call.id, ontoggle: (event) => (open[call.id] = event.target.open) },
      h(
        "summary",
        {},
        statusIcon(call.error ? "failed" : "succeeded"),
        h("strong", {}, call.step ? `${call.step} · ${call.phase}` : call.phase),
        h("span.subject", {}, call.model),
        h(
          "span.took",
          {},
          [`${number(call.tokens)} tokens`, call.cost !== null && dollars(call.cost), duration(call.seconds)]
            .filter(Boolean)
            .join(" · "),
        ),
      ),
      open[call.id] && content(call),
    );
  const none = () =>
    empty("spark", "No model calls", "Each call shows here with its prompt, its reply and its cost.");
  return ({ run }) =>
    loaded(calls.for([run.usage.calls, run.status]), (found) => (found.length ? found.map(row) : none()));
});
