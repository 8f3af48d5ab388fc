// A step that waits for a person: what it would do, and the ways to answer.

import { get, post, stepPath } from "../core/api.js";
import { component, h } from "../core/dom.js";
import { asText } from "../core/format.js";
import { act, button, field, notice, riskBadge, sendOnEnter, statusIcon, submit } from "./controls.js";
import { diffView, inputView } from "./values.js";

const TITLES = { approval: "Approval needed", question: "Question", unknown: "Outcome unknown" };

/** The key changes with the input, so a card never shows one thing and approves another. */
export const waitingCard = (run, step, answered) =>
  card({ key: JSON.stringify([run, step.id, step.attempts, step.wait, step.input]), run, step, answered });

const card = component("article.card.wait", ({ run, step, answered }, redraw) => {
  const path = stepPath(run, step.id);
  let [form, diff, version, problem, changed] = ["", null, undefined, "", false];
  const open = (name) => () => {
    form = name;
    redraw();
  };
  const answer = async (verb, body) => {
    await post(`${path}/${verb}`, body);
    answered();
  };
  const look = async () => {
    try {
      ({ diff, version } = await get(`${path}/diff`));
      problem = "";
    } catch (error) {
      // Without the diff, the card shows the whole input.
      [diff, version, problem] = [null, undefined, `The change cannot be shown: ${error.message}`];
    }
    redraw();
  };
  const approve = async (body) => {
    try {
      await answer("approve", { ...body, version });
    } catch (error) {
      if (error.status !== 409) throw error;
      const refused = version;
      await look();
      changed = version !== refused;
      if (!changed) throw new Error(error.message.split("\n")[0]);
      redraw();
    }
  };
  if (step.wait.kind !== "question") look();

  const back = () => button("Back", open(""), { kind: "quiet" });
  const reject = () => button(step.wait.kind === "question" ? "Decline…" : "Reject…", open("reject"));
  const forms = {
    reject: () =>
      h(
        "form.inline",
        { key: "reject", onsubmit: act((body) => answer("reject", body)) },
        h("input", {
          name: "reason",
          autofocus: true,
          "aria-label": "Reason",
          placeholder: "Reason (optional); the model will see it",
        }),
        submit("Reject", "danger"),
        back(),
      ),
    edit: () =>
      h(
        "form.stack",
        { key: "edit", onsubmit: act(({ input }) => approve({ input: JSON.parse(input) })) },
        field(
          "Input, as JSON",
          h("textarea.code", {
            name: "input",
            rows: 6,
            autofocus: true,
            spellcheck: "false",
            value: asText(step.input),
          }),
        ),
        h("div.actions", {}, submit("Approve with this input"), back()),
      ),
  };
  const reply = () =>
    h(
      "form.inline",
      { key: "reply", onsubmit: act((body) => answer("reply", body)) },
      h("textarea", {
        name: "text",
        rows: 1,
        required: true,
        "aria-label": "Your reply",
        placeholder: "Your reply",
        onkeydown: sendOnEnter,
      }),
      submit("Reply"),
      reject(),
    );
  const decide = () =>
    h(
      "div.actions",
      {},
      button(step.wait.kind === "unknown" ? "Run it again" : "Approve", () => approve(), {
        kind: "primary",
      }),
      reject(),
      step.wait.template && button("Edit…", open("edit")),
      step.wait.kind === "approval" &&
        step.agent &&
        step.author === "model" &&
        button(
          `Approve and allow ${step.agent} for this run`,
          () => approve({ allow_agent: true }),
          { kind: "quiet" },
        ),
    );
  const subject = () =>
    diff
      ? [diffView(diff), h("details", {}, h("summary", {}, "Exact input"), inputView(step.input))]
      : [problem && notice("waiting", problem), step.agent && inputView(step.input)];

  return () => {
    const asks = step.wait.kind === "question";
    return [
      h(
        "header",
        {},
        statusIcon("waiting"),
        h("h2", {}, TITLES[step.wait.kind]),
        h("span.muted", {}, [step.id, step.agent].filter(Boolean).join(" · ")),
        !asks && riskBadge(step.risk),
      ),
      step.wait.message && h("p.plain", {}, step.wait.message),
      changed && notice("waiting", "Not approved: this has changed since it was shown. Look at it again."),
      !asks && subject(),
      (forms[form] ?? (asks ? reply : decide))(),
    ];
  };
});
