// A run's answer, and what a person can do with it: copy it, rate it, or state a preference.

import { change, get } from "../core/api.js";
import { component, h } from "../core/dom.js";
import { takeFocus } from "../core/focus.js";
import { asText } from "../core/format.js";
import { Resource } from "../core/resource.js";
import { bound, state } from "../core/state.js";
import { act, button, iconButton, submit, toast } from "./controls.js";
import { fileList, isFile } from "./files.js";
import { markdown } from "./markdown.js";
import { resultView } from "./values.js";

/** @typedef {{run: Run, answer: unknown}} Props */

export const answerCard = component(
  "section.card.answer",
  (/** @type {Props} */ { run: { id } }, { signal }) => {
    const form = state({ isOpen: false, text: "" });
    const rated = new Resource(() => get("/api/runs/{run}/feedback", { run: id }), signal, {
      concerns: () => false,
    });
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
          h("h2", {}, run.preview ? "The plan, as a file" : "Answer"),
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
        fileList({ run: id, value: answer }),
        typeof answer === "string" && !run.preview
          ? markdown({ text: answer })
          : !isFile(answer) && resultView(answer),
      ];
    };
  },
);
