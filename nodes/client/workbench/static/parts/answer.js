// A run's answer, and what a person can do with it: rate it, state a preference, or follow up.

import { go, runLink } from "../core/address.js";
import { post, runPath } from "../core/api.js";
import { component, h } from "../core/dom.js";
import { asText } from "../core/format.js";
import { act, button, iconButton, sendOnEnter, submit, toast } from "./controls.js";
import { markdown } from "./markdown.js";
import { resultView } from "./values.js";

export const answerCard = component("section.card.answer", ({ run: { id } }, redraw) => {
  let [rating, writing] = [null, false];
  const feedback = (body) => post(`${runPath(id)}/feedback`, body);
  const rate = (value, label) => {
    const send = async () => {
      if (rating !== value) await feedback({ rating: value });
      rating = value;
      redraw();
    };
    return iconButton(value, label, send, { "aria-pressed": rating === value });
  };
  const toggle = () => {
    writing = !writing;
    redraw();
  };
  const prefer = async (body) => {
    await feedback(body);
    toast("Saved as a preference for later runs.");
    toggle();
  };

  return ({ run, answer }) => {
    const copy = () => navigator.clipboard.writeText(asText(answer)).then(() => toast("Copied."));
    const planOnly = run.steps.length > 0 && run.steps.every((step) => step.status === "pending");
    const prose = typeof answer === "string" && !planOnly; // a plan's answer is its YAML
    return [
      h(
        "header",
        {},
        h("h2", {}, "Answer"),
        run.status === "succeeded" &&
          h(
            "div.actions",
            {},
            iconButton("copy", "Copy the answer", copy),
            rate("good", "Good answer"),
            rate("bad", "Bad answer"),
            button("Feedback…", toggle, { kind: "quiet", "aria-expanded": writing }),
          ),
      ),
      writing &&
        h(
          "form.inline",
          { onsubmit: act(prefer) },
          h("input", {
            name: "text",
            required: true,
            autofocus: true,
            maxlength: 500,
            "aria-label": "Feedback",
            placeholder: "What should be different next time?",
          }),
          submit("Save feedback"),
        ),
      prose ? markdown({ text: answer }) : resultView(answer),
    ];
  };
});

export function followUp(run) {
  const send = async ({ query }) =>
    go(runLink((await post("/runs", { query, continue: run.id, workspace: run.workspace })).id));
  return h(
    "form.card.follow",
    { onsubmit: act(send) },
    h("textarea", {
      name: "query",
      rows: 1,
      required: true,
      "aria-label": "Follow up",
      placeholder: "Follow up on this run…",
      onkeydown: sendOnEnter,
    }),
    submit("Send"),
  );
}
