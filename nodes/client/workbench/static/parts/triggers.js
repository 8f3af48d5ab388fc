// What starts pipelines unattended: each schedule, webhook and file watch, and the way to release a held one.

import { link, runLink } from "../core/address.js";
import { change, get } from "../core/api.js";
import { component, h } from "../core/dom.js";
import { settle } from "../core/guard.js";
import { Resource } from "../core/resource.js";
import { state } from "../core/state.js";
import { button, changedNotice, facts, loaded, notice, statusIcon, when } from "./controls.js";
import { steadyList } from "./steady.js";
import { inputView } from "./values.js";

const KINDS = { schedule: "Schedule", webhook: "Webhook", files: "Files", unknown: "Trigger" };
const LOOK_MS = 5000; // a file changes without an event

/** @typedef {{held: Api["Hold"], released: (triggers: Api["TriggerView"][]) => void}} Held */

/** A release names the version of the text that is shown, so nothing unread is let through. */
const release = component("div.stack", (/** @type {Held} */ _, { signal }) => {
  const shown = state({ isReading: false });
  const file = new Resource(({ file }) => get("/api/pipelines/file", { path: file }), signal);
  let firstRead;
  return ({ held, released }) => {
    if (!shown.isReading)
      return h(
        "div.actions",
        {},
        button("Review and release…", () => (shown.isReading = true)),
      );
    return loaded(file.for(held), ({ path, source, version }) => {
      firstRead ??= version;
      const send = async () =>
        released(await change("post", "/api/triggers/release", {}, { file: held.file, version }));
      return [
        inputView({ [path]: source }),
        version !== firstRead && changedNotice(),
        h(
          "div.actions",
          {},
          button("Release", send, { kind: "primary", key: version, whenAdded: settle }),
          button("Back", () => (shown.isReading = false), { kind: "quiet" }),
        ),
      ];
    });
  };
});

/** @type {(trigger: Api["TriggerView"], released: Held["released"]) => unknown} */
function row({ kind, name, file, on, next, last, held, error }, released) {
  const due =
    next && new Date(next * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  return h(
    "div.trigger",
    {},
    h(
      "div.actions",
      {},
      h("a", { href: link("/editor", { file }) }, h("strong", {}, name)),
      held && h("span.badge.waiting", {}, "held"),
    ),
    facts("facts", {
      [KINDS[kind]]: on && h("code", {}, on),
      "Next run": error ? "None" : due || "On its next event",
      "Last run": last
        ? h("a.actions", { href: runLink(last.id) }, statusIcon(last.status), when(last.created))
        : "Never",
    }),
    error && notice(held ? "waiting" : "failed", error),
    held && release({ key: held.file, held, released }),
  );
}

export const triggerList = component("section.stack", (/** @type {{}} */ _, { signal }) => {
  const triggers = new Resource(() => get("/api/triggers"), signal, { rest: 1000, every: LOOK_MS }).for();
  const released = (rows) => triggers.set(rows);
  return () =>
    loaded(
      triggers,
      (rows) =>
        rows.length > 0 && [
          h("h2", {}, "Schedules and triggers"),
          h(
            "div.card.rows",
            {},
            steadyList({
              items: rows.map((each) => [`${each.kind} ${each.file}`, row(each, released)]),
              gone: "Removed.",
            }),
          ),
        ],
    );
});
