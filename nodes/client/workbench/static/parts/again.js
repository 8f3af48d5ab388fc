// Runs an ended run again from one step: in place, or as a fork, which may give the step another input.

import { go, runLink } from "../core/address.js";
import { change } from "../core/api.js";
import { component, h } from "../core/dom.js";
import { asText } from "../core/format.js";
import { isRecord } from "../core/json.js";
import { state } from "../core/state.js";
import { button, notice } from "./controls.js";
import { InputForm } from "./inputs.js";

const WHOLE_CHARS = 16_000; // the journal shortens a longer field, and an edit would send that on

/** @type {(step: Step, run: Run) => boolean} */
function isEditable({ id, agent, input, item, parent, replaced_by }, { steps }) {
  const hasItems = steps.some((other) => other.parent === id && other.item !== null);
  const isToolCall = item === null && steps.some((other) => other.id === parent && !other.pipeline);
  if (!agent || hasItems || isToolCall || replaced_by || !isRecord(input)) return false;
  return Object.values(Object(input)).every((value) => asText(value).length <= WHOLE_CHARS);
}

/** @typedef {{step: Step, run: Run, retry: (body: Api["RetryBody"]) => Promise<void>}} Props */

export const runAgain = component("div.stack.tight", (/** @type {Props} */ _) => {
  const form = state({ isForking: false, edit: /** @type {InputForm | null} */ (null) });
  return ({ step, run, retry }) => {
    if (!form.isForking) {
      const begin = () =>
        Object.assign(form, {
          isForking: true,
          edit: isEditable(step, run) ? new InputForm(step.input) : null,
        });
      return h(
        "div.actions",
        {},
        button("Retry from this step", () => retry({ step: step.id }), { symbol: "retry" }),
        step.stage && button("Retry from its stage", () => retry({ stage: step.stage })),
        button("Fork…", begin, { symbol: "pipelines" }),
      );
    }
    const { input, problem } = form.edit?.read() ?? {};
    async function fork() {
      const isChanged = asText(input) !== asText(step.input);
      const body = { fork: true, step: step.id, seq: run.seq, input: isChanged ? input : null };
      go(runLink((await change("post", "/api/runs/{run}/retry", { run: run.id }, body)).id));
    }
    return [
      h("p.muted", {}, "A new run goes on from this step. This one stays as it is."),
      form.edit?.draw(),
      problem && notice("failed", problem),
      h(
        "div.actions",
        {},
        button("Fork", fork, { kind: "primary", disabled: Boolean(problem) }),
        button("Back", () => (form.isForking = false), { kind: "quiet" }),
      ),
    ];
  };
});
