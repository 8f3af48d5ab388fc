// The next request of a conversation.

import { startRun } from "../core/api.js";
import { component, h } from "../core/dom.js";
import { bound, kept, state } from "../core/state.js";
import { isOpen } from "../core/watch.js";
import { act, messageBox, select, submit } from "./controls.js";

export const ALLOW = {
  "": "Ask before any change",
  write: "Allow file changes",
  "write,execute": "Allow changes and commands",
};
export const allowed = (choice) => choice.split(",").filter(Boolean);

/** @typedef {{run: Run, started: (run: Run) => void}} Props */

export const followUp = component("div.follow-up", (/** @type {Props} */ _) => {
  const form = state({ allow: "" });
  return ({ run, started }) => {
    const draft = `follow-up ${run.id}`;
    const query = kept.read(draft) ?? "";
    async function send() {
      if (isOpen(run)) return;
      const next = await startRun({
        query,
        continue: run.id,
        workspace: run.workspace,
        allow: allowed(form.allow),
      });
      kept.write(draft, null);
      started(next);
    }
    return h(
      "form.card.follow",
      { onsubmit: act(send) },
      messageBox("Follow up", { value: query, oninput: (event) => kept.write(draft, event.target.value) }),
      select({ ...bound(form, "allow"), "aria-label": "Approvals" }, ALLOW),
      submit("Send", "primary", { disabled: isOpen(run) }),
    );
  };
});
