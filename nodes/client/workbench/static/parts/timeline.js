// Every step on one time axis: what overlapped, and which steps decided how long the run took.

import { component, h } from "../core/dom.js";
import { count, duration, isTimed, now, took } from "../core/format.js";
import { arrowKeys, statusIcon } from "./controls.js";

const PAGE = 500;

/** From the step that ended last, back through whatever each one waited for longest. */
function criticalPath(steps, children, end) {
  const byId = new Map(steps.map((step) => [step.id, step]));
  const last = (some) => some.filter(isTimed).reduce((a, b) => (a && end(a) >= end(b) ? a : b), null);
  const path = new Set();
  for (
    let step = last(children.get(null) ?? []);
    step && !path.has(step);
    step = last(step.after.map((id) => byId.get(id)))
  ) {
    for (let part = step; part; part = last(children.get(part.id) ?? [])) path.add(part);
  }
  return path;
}

export const timeline = component("div.timeline", (_, redraw) => {
  let shown = PAGE;
  const more = () => {
    shown += PAGE;
    redraw();
  };
  return ({ run, chosen, choose }) => {
    const present = run.ended ?? now();
    const end = (step) => step.ended ?? present;
    const timed = run.steps.filter(isTimed);
    const first = timed.reduce((least, step) => Math.min(least, step.started), present);
    const span = timed.reduce((most, step) => Math.max(most, end(step) - first), 0.001);
    const share = (seconds) => `${(100 * seconds) / span}%`;
    const children = Map.groupBy(run.steps, (step) => step.parent);
    const critical = criticalPath(run.steps, children, end);
    const nested = (parent, depth) =>
      (children.get(parent) ?? []).flatMap((step) => [{ step, depth }, ...nested(step.id, depth + 1)]);
    const rows = nested(null, 0);

    const row = ({ step, depth }, at) =>
      h(
        "button.lane",
        {
          key: step.id,
          type: "button",
          class: step.status,
          tabindex: at ? -1 : 0,
          "aria-pressed": step.id === chosen,
          onclick: () => choose(step.id),
        },
        h("span.name", { style: { "--depth": depth } }, statusIcon(step.status), h("span", {}, step.id)),
        h(
          "span.track",
          {},
          isTimed(step) &&
            h("span.bar", {
              class: critical.has(step) && "critical",
              title: critical.has(step) && "On the critical path",
              style: { left: share(step.started - first), width: share(end(step) - step.started) },
            }),
        ),
        h("span.took", {}, took(step)),
      );

    return [
      h(
        "div.lane.axis",
        {},
        h("span.legend", {}, h("span.swatch"), "Critical path"),
        h(
          "span.ticks",
          {},
          [0, 0.5, 1].map((part) => h("span", {}, part ? duration(span * part) : "0")),
        ),
      ),
      h(
        "div.lanes",
        { onkeydown: arrowKeys },
        rows.slice(0, shown).map(row),
        rows.length > shown &&
          h(
            "button.link",
            { type: "button", onclick: more },
            `Show more (${count(rows.length - shown, "step")} left)`,
          ),
      ),
    ];
  };
});
