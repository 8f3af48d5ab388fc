// The page is drawn from state, and from nothing else. Any change of state draws the page again.

import { endRemoved } from "./dom.js";
import { keepingFocus } from "./focus.js";
import { guardingPointer } from "./guard.js";

let [drawPage, isDue] = [() => {}, false];

export function mount(draw) {
  drawPage = draw;
  redraw();
}

export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    guardingPointer(() => keepingFocus(drawPage));
    endRemoved();
  });
}

/**
 * An object whose fields draw the page when they are set.
 * @template {{}} Fields
 * @param {Fields} fields
 * @returns {Fields}
 */
export const state = (fields) =>
  new Proxy(fields, {
    set(target, name, value) {
      if (target[name] !== value) redraw();
      return Reflect.set(target, name, value);
    },
  });

/** The props that make a control show one field of some state, and write to it. */
export const bound = (fields, name) => ({
  value: fields[name] ?? "",
  oninput: (event) => (fields[name] = event.target.value),
});

/** A value that outlasts a reload of the tab. Null removes it. */
export const kept = {
  read: (name) => JSON.parse(sessionStorage.getItem(name) ?? "null"),
  write(name, value) {
    if (value === null) sessionStorage.removeItem(name);
    else sessionStorage.setItem(name, JSON.stringify(value));
    redraw();
  },
};

/** As `bound`, for text that outlasts leaving the page. */
export const boundToKept = (name) => ({
  value: kept.read(name) ?? "",
  oninput: (event) => kept.write(name, event.target.value),
});
