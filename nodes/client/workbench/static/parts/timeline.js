// Every step on one time axis: what overlapped, and which steps decided how long the run took.

import { get } from "../core/api.js";
import { component, h } from "../core/dom.js";
import { count, duration, now, took } from "../core/format.js";
import { Resource } from "../core/resource.js";
import { state } from "../core/state.js";
import { arrowKeys, linkButton, loaded, statusIcon } from "./controls.js";
import { failuresFirst } from "./steps.js";

const PAGE = 500;

/** @typedef {{run: Run, chosen: string, choose: Choose}} Props */

/** Each step before its own items, among which the failures come first. */
function nested(/** @type {Step[]} */ steps) {
  const children = Map.groupBy(steps, (step) => step.parent);
  const rows = (own, depth) =>
    own.flatMap((step) => [{ step, depth }, ...rows(failuresFirst(children.get(step.id) ?? []), depth + 1)]);
  return rows(children.get(null) ?? [], 0);
}

export const timeline = component("div.timeline", (/** @type {Props} */ { run: { id } }, { signal }) => {
  const shown = state({ rows: PAGE });
  const times = new Resource(() => get("/api/runs/{run}/timeline", { run: id }), signal, {
    concerns: () => false,
  });

  return ({ run, chosen, choose }) =>
    loaded(times.for([run.seq, run.status === "running" && Math.floor(now())]), ({ seconds, bars }) => {
      const share = (part) => `${(100 * part) / (seconds || 1)}%`;
      const rows = nested(run.steps);
      const row = ({ step, depth }, at) => {
        const bar = Object.hasOwn(bars, step.id) && bars[step.id];
        return h(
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
            bar &&
              h("span.bar", {
                class: bar.critical && "critical",
                title: bar.critical && "On the critical path",
                style: { left: share(bar.start), width: share(bar.seconds) },
              }),
          ),
          h("span.took", {}, bar ? duration(bar.seconds) : took(step)),
        );
      };
      const ticks = [0, 0.5, 1].map((part) => h("span", {}, part ? duration(seconds * part) : "0"));
      const rest = rows.length - shown.rows;
      return [
        h(
          "div.lane.axis",
          {},
          h("span.legend", {}, h("span.swatch"), "Critical path"),
          h("span.ticks", {}, ticks),
        ),
        h(
          "div.lanes",
          { onkeydown: arrowKeys },
          rows.slice(0, shown.rows).map(row),
          rest > 0 && linkButton(`Show more (${count(rest, "step")} left)`, () => (shown.rows += PAGE)),
        ),
      ];
    });
});
