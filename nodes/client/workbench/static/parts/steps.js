// Steps as rows, each with what it is about and why it failed.

import { component, h } from "../core/dom.js";
import { count, oneLine, took } from "../core/format.js";
import { isRecord } from "../core/json.js";
import { state } from "../core/state.js";
import { plainText } from "../core/terminal.js";
import { arrowKeys, linkButton, statusIcon } from "./controls.js";
import { isFile } from "./files.js";

const PAGE = 50;

/** @param {Step[]} steps */
export const failuresFirst = (steps) =>
  steps.toSorted((a, b) => Number(b.status === "failed") - Number(a.status === "failed"));

/** An error's first line says what failed, and its last ones are the likeliest to say why. */
export function gist(error) {
  const [first, ...rest] = plainText(error).trim().split("\n");
  return [first, rest.length > 2 && "…", ...rest.slice(-2)].filter(Boolean).join(" · ");
}

/** @param {Step} step */
export function subject({ item, input, pipeline }) {
  if (item !== null || pipeline) return oneLine(item ?? pipeline);
  const given = Object.entries(isRecord(input) ? Object(input) : { input });
  const [, first = ""] = given.find(([name, value]) => name !== "op" && value != null) ?? [];
  return oneLine(isFile(first) ? Object(first).name : first);
}

/** @typedef {{steps: Step[], chosen?: string, choose: Choose}} Props */

/** One tab stop, however long it is. */
export const stepList = component("div.step-list", (/** @type {Props} */ _, { element }) => {
  const shown = state({ rows: PAGE });
  element.onkeydown = arrowKeys;
  return ({ steps, chosen, choose }) => {
    /** @param {Step} step */
    const row = (step, at) =>
      h(
        "button.step-row",
        {
          key: step.id,
          type: "button",
          tabindex: at ? -1 : 0,
          "aria-pressed": step.id === chosen,
          onclick: () => choose(step.id === chosen ? "" : step.id),
        },
        statusIcon(step.status),
        h("strong", {}, step.id),
        h("span.subject", {}, subject(step)),
        h("span.took", {}, took(step)),
        step.error && h("small", {}, gist(step.error)),
      );
    const rest = steps.length - shown.rows;
    return [
      steps.slice(0, shown.rows).map(row),
      rest > 0 && linkButton(`Show more (${count(rest, "step")} left)`, () => (shown.rows *= 4)),
    ];
  };
});

/**
 * A request's steps, by the turn in which the model wrote them.
 * @param {Props} props
 */
export function turnList({ steps, chosen, choose }) {
  const turns = Map.groupBy(
    steps.filter((step) => !step.parent),
    (step) => step.turn,
  );
  const turn = ([number, own]) =>
    h(
      "li",
      { key: number },
      turns.size > 1 && h("span.muted", {}, `Turn ${number}`),
      stepList({ steps: own, chosen, choose }),
    );
  return h("ol.turns", { "aria-label": "Turns" }, [...turns].map(turn));
}
