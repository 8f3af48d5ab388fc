// The small pieces that every view is made of.

import { link } from "../core/address.js";
import { h } from "../core/dom.js";
import { ago, capital } from "../core/format.js";
import { redraw } from "../core/state.js";
import { icon } from "./icons.js";

export function toast(message, tone = "") {
  const note = Object.assign(document.createElement("div"), {
    className: `toast ${tone}`,
    textContent: message,
  });
  document.getElementById("toasts")?.replaceChildren(note);
  setTimeout(() => note.remove(), tone ? 8000 : 3000);
}

export const clearToast = () => document.getElementById("toasts")?.replaceChildren();

/** A handler that cannot run twice at once, and says why it failed. */
export const act = (work) => async (event) => {
  const source = event.currentTarget;
  event.preventDefault();
  if (source.ariaBusy) return;
  source.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    toast(error.message, "failed");
  } finally {
    source.ariaBusy = null;
    redraw();
  }
};

/** @type {(label: unknown, work: () => unknown, options?: Record<string, unknown>) => unknown} */
export const button = (label, work, { kind, symbol, ...props } = {}) =>
  h(
    "button.button",
    { type: "button", class: kind, key: label, onclick: act(work), ...props },
    symbol && icon(symbol),
    label,
  );

export const linkButton = (label, work, props) =>
  h("button.link", { type: "button", onclick: act(work), ...props }, label);

export const iconButton = (symbol, label, work, props) =>
  h(
    "button.button.quiet.square",
    { type: "button", title: label, "aria-label": label, onclick: act(work), ...props },
    icon(symbol),
  );

export const submit = (label, kind = "primary", props = {}) =>
  h("button.button", { class: kind, ...props }, label);
export const field = (label, control, hint) =>
  h("label.field", {}, h("span", {}, label), control, hint && h("small", {}, hint));
export const select = (props, options) =>
  h(
    "select",
    props,
    Object.entries(options).map(([value, label]) => h("option", { value, key: value }, label)),
  );

/** A text area that grows. Enter sends its form, and Shift+Enter starts a new line. */
export const messageBox = (label, props) =>
  h("textarea", {
    rows: 1,
    required: true,
    "aria-label": label,
    placeholder: label,
    onkeydown: sendOnEnter,
    ...props,
  });

function sendOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

/** Arrow keys move among a container's buttons, so that a long list is one tab stop. */
export function arrowKeys(event) {
  const items = [...event.currentTarget.querySelectorAll("button[tabindex]")];
  const at = items.indexOf(event.target);
  const moves = {
    ArrowRight: at + 1,
    ArrowDown: at + 1,
    ArrowLeft: at - 1,
    ArrowUp: at - 1,
    Home: 0,
    End: items.length - 1,
  };
  if (at < 0 || !(event.key in moves)) return;
  event.preventDefault();
  items[moves[event.key]]?.focus();
}

export function tabs(labels, chosen, choose) {
  const tab = ([name, label]) =>
    h(
      "button",
      {
        type: "button",
        role: "tab",
        key: name,
        "aria-selected": name === chosen,
        tabindex: name === chosen ? 0 : -1,
        onclick: () => choose(name),
      },
      label,
    );
  return h("div.tabs", { role: "tablist", onkeydown: arrowKeys }, Object.entries(labels).map(tab));
}

export const statusIcon = (status) =>
  h("span.status", { class: status, role: "img", "aria-label": status }, icon(status));
export const statusBadge = (status) =>
  h("span.badge.state", { class: status }, icon(status), capital(status));
export const riskBadge = (risk) => h("span.badge", { class: risk, title: "Risk" }, risk);
export const when = (time) => h("time", { title: new Date(time * 1000).toLocaleString() }, ago(time));

export const pageHead = (title, text, ...actions) =>
  h(
    "header.page-head",
    {},
    h("div", {}, h("h1", {}, title), h("p.muted", {}, text)),
    h("div.actions", {}, actions),
  );

export const empty = (symbol, title, text, action) =>
  h("div.empty", {}, icon(symbol), h("h2", {}, title), h("p", {}, text), action);

export const beforeAnyRun = (symbol, title, text) =>
  empty(symbol, title, text, h("a.button.primary", { href: link("/") }, "Ask something"));

export const notice = (tone, ...content) =>
  h(
    "div.notice",
    { class: tone, role: tone === "failed" ? "alert" : "status" },
    icon(tone),
    h("div", {}, content),
  );

export const changedNotice = () =>
  notice("waiting", "This has changed since it was first shown. Look at it again.");

/** What to show in place of something that has not loaded. */
export const loading = (/** @type {Error | null} */ error = null) =>
  error
    ? notice("failed", error.message)
    : h("div.loading", { role: "status", "aria-label": "Loading" }, icon("running"));

/**
 * Draws a resource's value. Through an outage, the last one stays.
 * @template Value
 * @param {import("../core/resource.js").Resource<Value>} resource
 * @param {(value: Value) => unknown} draw
 */
export function loaded({ value, error }, draw) {
  return value === undefined || (error && !error.isOutage) ? loading(error) : draw(value);
}

/** Names with their values. One without a value is left out. */
export const facts = (kind, values) =>
  h(
    "dl",
    { class: kind },
    Object.entries(values).map(([name, value]) =>
      value ? h("div", {}, h("dt", {}, name), h("dd.plain", {}, value)) : null,
    ),
  );
