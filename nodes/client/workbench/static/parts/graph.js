// A plan as a graph. The items of a `for_each` and an agent's tool calls are counted on their step.

import { component, h } from "../core/dom.js";
import { count, number, took } from "../core/format.js";
import { state } from "../core/state.js";
import { arrowKeys, empty, iconButton, statusIcon } from "./controls.js";
import { layout, NODE } from "./layout.js";

const MOST_STEPS = 2000;
const LEGIBLE = 0.6; // a graph that fits only at a smaller scale scrolls instead

/** @typedef {{steps: Step[], chosen: string, choose: Choose, parent?: string | null}} Props */

export const graph = component("div.graph", (/** @type {Props} */ _, { element }) => {
  const view = state({ zoom: 0, room: element.clientWidth });
  let placed, source;
  new ResizeObserver(() => requestAnimationFrame(() => (view.room = element.clientWidth))).observe(element);

  const pan = (event) => {
    if (event.buttons === 1 && event.pointerType === "mouse")
      event.currentTarget.scrollBy(-event.movementX, -event.movementY);
  };

  let revealed = "";
  function reveal(id) {
    if (id === revealed) return;
    revealed = id;
    requestAnimationFrame(() => {
      const viewport = element.querySelector(".viewport");
      const target = viewport?.querySelector("[tabindex='0']");
      if (!viewport || !target) return;
      // Not scrollIntoView, which would move the page too.
      const [inner, outer] = [target, viewport].map((each) => each.getBoundingClientRect());
      const offset = (start, end) =>
        inner[start] < outer[start] || inner[end] > outer[end]
          ? (inner[start] + inner[end] - outer[start] - outer[end]) / 2
          : 0;
      viewport.scrollBy(offset("left", "right"), offset("top", "bottom"));
    });
  }

  return ({ steps, chosen, choose, parent = null }) => {
    const top = steps.filter((step) => step.parent === parent);
    if (top.length > MOST_STEPS) {
      return empty(
        "pipelines",
        count(top.length, "step"),
        `The graph draws up to ${number(MOST_STEPS)}. A run's timeline lists them all.`,
      );
    }
    if (source !== steps) [source, placed] = [steps, layout(top)];
    const { nodes, edges, width, height } = placed;
    const fitted = Math.min(1, (view.room - 1) / width);
    const scale = view.zoom || (fitted < LEGIBLE ? 0.85 : fitted);
    const zoomButton = (symbol, label, value) =>
      iconButton(symbol, label, () => (view.zoom = Math.min(1.5, Math.max(0.2, value))), {
        "data-repeats": true,
      });
    const children = Map.groupBy(steps, (step) => step.parent);
    // The step that Tab reaches, and that is kept in sight.
    const notable =
      top.find((step) => step.id === chosen) ??
      top.find((step) => ["failed", "waiting"].includes(step.status));
    const stop = notable ?? nodes[0]?.step;
    if (notable) reveal(notable.id);
    const line = ({ from, to, path }) =>
      h("path", {
        d: path,
        class: to.status === "running" ? "active" : [from.id, to.id].includes(chosen) && "near",
      });
    return [
      h(
        "div.viewport",
        { onpointermove: pan, onkeydown: arrowKeys, role: "group", "aria-label": "Steps" },
        h(
          "div.canvas",
          { style: { width: `${width}px`, height: `${height}px`, zoom: scale } },
          h("svg.edges", { width, height, "aria-hidden": true }, edges.map(line)),
          nodes.map((node) => box(node, children.get(node.step.id), { chosen, choose, stop })),
        ),
      ),
      h(
        "div.zoom",
        {},
        zoomButton("minus", "Zoom out", scale / 1.25),
        zoomButton("fit", "Fit to width", fitted),
        zoomButton("plus", "Zoom in", scale * 1.25),
      ),
    ];
  };
});

/** @param {{step: Step, x: number, y: number}} node */
function box({ step, x, y }, children, { chosen, choose, stop }) {
  const done = children?.filter((child) => child.status === "succeeded").length;
  const details = [
    children && `${done}/${children.length}`,
    step.agent || step.pipeline || "no agent",
    step.attempts > 1 && `×${step.attempts}`,
    step.round > 1 && `round ${step.round}`,
  ];
  const props = {
    key: step.id,
    type: "button",
    class: `${step.status} ${step.replaced_by ? "replaced" : ""}`,
    title: step.stage ? `${step.id} (stage ${step.stage})` : step.id,
    tabindex: step === stop ? 0 : -1,
    "aria-pressed": step.id === chosen,
    onclick: () => choose(step.id === chosen ? "" : step.id),
    style: {
      left: `${x}px`,
      top: `${y - NODE.height / 2}px`,
      width: `${NODE.width}px`,
      height: `${NODE.height}px`,
    },
  };
  const aside = took(step)
    ? h("span.aside", {}, took(step))
    : step.risk !== "read" && h("span.aside", { class: step.risk }, step.risk);
  return h(
    "button.node",
    props,
    statusIcon(step.status),
    h("strong", {}, step.parent ? step.id.slice(step.parent.length + 1) : step.id),
    h("small", {}, details.filter(Boolean).join(" · ")),
    aside,
  );
}
