// A list that holds still under the pointer. While the pointer is over it, a new item goes to the end, an
// item that has gone leaves its room, and those above the pointer keep their height.

import { component, h } from "../core/dom.js";
import { pointerOver } from "../core/guard.js";
import { redraw } from "../core/state.js";

/** @typedef {{items: [key: string, content: unknown][], gone: string}} Props */

export const steadyList = component("div.steady", (/** @type {Props} */ _, { element }) => {
  /** @type {string[]} */
  let order = [];
  let actedOn = "";
  element.tabIndex = -1;
  element.onpointerleave = redraw;

  return ({ items, gone }) => {
    const contents = new Map(items);
    const pointer = pointerOver(element);
    const boxes = new Map(
      order.map((key, at) => [key, pointer && element.children[at].getBoundingClientRect()]),
    );
    const staying = pointer ? [...order] : [];
    // The last item may go at once if the person themselves has dealt with it, and so may gaps before it.
    if (staying.at(-1) === actedOn) staying.length = staying.findLastIndex((key) => contents.has(key)) + 1;
    order = [...new Set([...staying, ...contents.keys()])];

    return order.map((key) => {
      const box = boxes.get(key);
      const isHeld = box && pointer && (!contents.has(key) || box.bottom < pointer.y);
      const props = {
        key,
        tabindex: -1,
        class: isHeld && "held",
        style: isHeld ? { height: `${box.height}px` } : null,
        onpointerenter: redraw,
        onclick: () => (actedOn = key),
      };
      return h("div.slot", props, contents.get(key) ?? h("p.gone", {}, gone));
    });
  };
});
