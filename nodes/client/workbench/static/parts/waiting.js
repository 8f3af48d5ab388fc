// A step that waits for a person: why it is wanted, what it would do and where, and the ways to answer.

import { runLink } from "../core/address.js";
import { change, consult } from "../core/api.js";
import { component, h } from "../core/dom.js";
import { takeFocus } from "../core/focus.js";
import { visible } from "../core/format.js";
import { settle } from "../core/guard.js";
import { isRecord } from "../core/json.js";
import { Resource } from "../core/resource.js";
import { bound, boundToKept, kept, state } from "../core/state.js";
import { plainText } from "../core/terminal.js";
import {
  act,
  button,
  changedNotice,
  facts,
  loading,
  messageBox,
  notice,
  riskBadge,
  statusIcon,
  submit,
} from "./controls.js";
import { diffView } from "./diff.js";
import { fileList } from "./files.js";
import { InputForm } from "./inputs.js";
import { subject } from "./steps.js";
import { inputView } from "./values.js";

const TITLES = { approval: "Approval needed", question: "Question", unknown: "Outcome unknown" };
const LOOK_MS = 3000; // a file changes without an event

/** @typedef {Api["InboxItem"] & {answered: () => void, namesRun?: boolean}} Props */

/**
 * An item for a steady list. Each wait has a card of its own, so none shows one thing and answers another.
 * @param {Props} props
 * @returns {[string, unknown]}
 */
export const waitingCard = (props) => [`${props.run.id} ${props.step.wait?.seq}`, card(props)];

/**
 * After a rejected repair, a round names only the rejection. The failure is in the round before it.
 * @type {(number: number, rounds: Api["RoundView"][]) => string[]}
 */
function failuresBehind(number, rounds) {
  const [before, own] = [number - 1, number].map((wanted) => rounds.find(({ round }) => round === wanted));
  if (!own) return [];
  return [...(before?.rejected.length ? failuresBehind(before.round, rounds) : []), own.message];
}

const card = component("article.card.wait", (/** @type {Props} */ first, { signal }) => {
  const { run, step, workspace, rounds, answered, namesRun } = first;
  const { kind, message, purpose, template, seq } = /** @type {Api["WaitView"]} */ (step.wait);
  const place = { run: run.id, step: step.id };
  const form = state({
    isRejecting: false,
    reason: "",
    edit: /** @type {InputForm | null} */ (null),
  });
  const look = (body) => consult("/api/runs/{run}/steps/{step}/diff", place, body);
  const preview = new Resource(look, signal, { rest: 300, every: LOOK_MS });
  const firstDiffs = new Map(); // by input

  /** @param {"approve" | "reject" | "reply"} verb */
  async function answer(verb, body) {
    try {
      await change("post", `/api/runs/{run}/steps/{step}/${verb}`, place, { ...body, seq });
    } catch (error) {
      preview.reload();
      throw new Error(error.status === 409 ? error.message.split("\n")[0] : error.message);
    } finally {
      answered();
    }
  }

  function back() {
    const close = () => Object.assign(form, { isRejecting: false, edit: null });
    return button("Back", close, { kind: "quiet" });
  }
  const reject = () => button(kind === "question" ? "Decline…" : "Reject…", () => (form.isRejecting = true));

  const rejection = () =>
    h(
      "form.inline",
      { key: "reject", onsubmit: act(() => answer("reject", { reason: form.reason })) },
      h("input", {
        ...bound(form, "reason"),
        whenAdded: takeFocus,
        "aria-label": "Reason",
        placeholder: "Reason (optional); the model will see it",
      }),
      submit("Reject", "danger"),
      back(),
    );

  const draft = `reply ${run.id} ${seq}`;
  const send = () => answer("reply", { text: kept.read(draft) }).then(() => kept.write(draft, null));
  const reply = () =>
    h(
      "form.inline",
      { key: "reply", onsubmit: act(send) },
      messageBox("Your reply", boundToKept(draft)),
      submit("Reply"),
      reject(),
    );

  /** What the server says of this input, and whether that has changed since it was first shown. */
  function review(input) {
    const { value, error, isCurrent } = preview.for({ input });
    const { diff = null, version = null } = (!error && value) || {};
    const asked = JSON.stringify(input);
    if (isCurrent && diff && !firstDiffs.has(asked)) firstDiffs.set(asked, diff);
    const hasChanged =
      isCurrent && version !== null && firstDiffs.has(asked) && firstDiffs.get(asked) !== diff;
    // A step whose agent cannot describe it is judged by its input, or it could never run. An edit is not.
    const isJudgedByInput = !form.edit && [502, 504].includes(error?.status ?? 0);
    const mayApprove = isCurrent && (!error || isJudgedByInput);
    const hasLeft = error?.status === 404; // a new plan has dropped the step
    return { diff, version, hasChanged, mayApprove, problem: !hasLeft && error?.message };
  }

  function approval() {
    const edit = form.edit?.read();
    const { diff, version, hasChanged, mayApprove, problem } = review(edit?.input);
    if (!preview.value && !preview.error) return loading();
    const approve = (label, look, more) =>
      button(label, () => answer("approve", { input: edit?.input, version, ...more }), {
        kind: look,
        key: `${label} ${version}`,
        disabled: !mayApprove || Boolean(edit?.problem),
        whenAdded: hasChanged && settle,
      });
    const exact = () =>
      h(
        "details",
        {},
        h("summary", {}, "Exact input: ", h("code", {}, visible(subject(step)))),
        inputView(step.input),
      );
    const choices = () => [
      approve(kind === "unknown" ? "Run it again" : "Approve", "primary"),
      reject(),
      isRecord(template) && button("Edit…", () => (form.edit = new InputForm(template))),
      kind === "approval" &&
        step.agent &&
        step.author === "model" &&
        approve(`Approve and allow ${step.agent} for this run`, "quiet", { allow_agent: true }),
    ];
    return [
      form.edit && h("div.stack.tight", {}, form.edit.draw()),
      (edit?.problem ?? problem) && notice("failed", edit?.problem ?? problem),
      fileList({ run: run.id, value: step.input }),
      diff && !edit?.problem && diffView({ diff }),
      !edit && step.input != null && (diff ? exact() : step.agent && inputView(step.input)),
      hasChanged && changedNotice(),
      form.isRejecting
        ? rejection()
        : h("div.actions", {}, edit ? [approve("Approve as edited", "primary"), back()] : choices()),
    ];
  }

  const background = {
    For: namesRun && h("a", { href: runLink(run.id) }, run.title || "Untitled"),
    Task: purpose,
    "To repair": plainText(failuresBehind(step.round, rounds).join("\n")),
    Workspace: kind !== "question" && workspace,
  };
  return () => [
    h(
      "header",
      {},
      statusIcon("waiting"),
      h("h2", {}, TITLES[kind]),
      h("span.muted", {}, [step.id, step.agent].filter(Boolean).join(" · ")),
      (form.edit || step.edited) && h("span.badge.running", {}, "edited"),
      kind !== "question" && riskBadge(step.risk),
    ),
    message && h("p.plain", {}, message),
    Object.values(background).some(Boolean) && facts("background", background),
    kind === "question" ? (form.isRejecting ? rejection : reply)() : approval(),
  ];
});
