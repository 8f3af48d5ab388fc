// A run's answer, and what a person can do with it: copy it, rate it, or state a preference.

import { change, get } from "../core/api.js";
import { component, h } from "../core/dom.js";
import { takeFocus } from "../core/focus.js";
import { asText } from "../core/format.js";
import { Resource } from "../core/resource.js";
import { bound, state } from "../core/state.js";
import { act, button, iconButton, notice, submit, toast } from "./controls.js";
import { fileList, isFile } from "./files.js";
import { markdown } from "./markdown.js";
import { resultView } from "./values.js";

/** @typedef {{run: Run, answer: unknown}} Props */

/** @param {Run} run */
function heading({ preview, status, answer, earlier_answers }) {
  if (preview) return "The plan, as a file";
  const earlier = earlier_answers.at(-1);
  const isLeftOver =
    earlier && ["failed", "cancelled"].includes(status) && asText(earlier.answer) === asText(answer);
  return isLeftOver ? "The answer from before the retry" : "Answer";
}

export const answerCard = component(
  "section.card.answer",
  (/** @type {Props} */ { run: { id } }, { signal }) => {
    const form = state({ isOpen: false, text: "" });
    const rated = new Resource(() => get("/api/runs/{run}/feedback", { run: id }), signal, {
      concerns: () => false,
    });
    const agents = new Resource(() => get("/api/agents"), signal, { concerns: () => false });
    /** Without a model, the answer is a file's text or a command's output, which Markdown would distort. */
    const isProse = (/** @type {Run} */ { query, usage, steps }) =>
      Boolean(query) ||
      usage.calls > 0 ||
      (agents.for().value ?? []).some(
        ({ id, uses_model }) => uses_model && steps.some(({ agent }) => agent === id),
      );
    /** @param {Api["FeedbackBody"]} body */
    const feedback = (body) => change("post", "/api/runs/{run}/feedback", { run: id }, body);

    /** @param {"good" | "bad"} rating */
    const rate = (rating, label) =>
      iconButton(rating, label, () => feedback({ rating }).then(() => rated.set({ rating })), {
        "aria-pressed": rated.for().value?.rating === rating,
      });

    async function prefer() {
      await feedback({ text: form.text });
      toast("Saved as a preference for later runs.");
      Object.assign(form, { isOpen: false, text: "" });
    }

    return ({ run, answer }) => {
      const copy = () => navigator.clipboard.writeText(asText(answer)).then(() => toast("Copied."));
      return [
        h(
          "header",
          {},
          h("h2", {}, heading(run)),
          run.status === "succeeded" &&
            h(
              "div.actions",
              {},
              iconButton("copy", "Copy the answer", copy),
              rate("good", "Good answer"),
              rate("bad", "Bad answer"),
              button("Feedback…", () => (form.isOpen = !form.isOpen), {
                kind: "quiet",
                "aria-expanded": form.isOpen,
              }),
            ),
        ),
        form.isOpen &&
          h(
            "form.inline",
            { onsubmit: act(prefer) },
            h("input", {
              ...bound(form, "text"),
              required: true,
              whenAdded: takeFocus,
              maxlength: 500,
              "aria-label": "Feedback",
              placeholder: "What should be different next time?",
            }),
            submit("Save feedback"),
          ),
        run.inexact && notice("waiting", `This is not exactly what was printed: ${run.inexact}.`),
        fileList({ run: id, value: answer }),
        typeof answer === "string" && !run.preview && isProse(run)
          ? markdown({ text: answer })
          : !isFile(answer) && resultView(answer),
      ];
    };
  },
);
