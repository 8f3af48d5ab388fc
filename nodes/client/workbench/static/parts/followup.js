// The next request of a conversation.

import { startRun } from "../core/api.js";
import { component, h } from "../core/dom.js";
import { bound, boundToKept, kept, state } from "../core/state.js";
import { isOpen } from "../core/watch.js";
import { Attachments } from "./attach.js";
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
  const attached = new Attachments();
  return ({ run, started }) => {
    const mustWait = isOpen(run) || attached.isUploading;
    const draft = `follow-up ${run.id}`;
    async function send() {
      if (mustWait) return;
      const next = await startRun({
        query: kept.read(draft),
        continue: run.id,
        workspace: run.workspace,
        allow: allowed(form.allow),
        attachments: attached.files,
      });
      kept.write(draft, null);
      attached.clear();
      started(next);
    }
    return h(
      "form.card.follow",
      { onsubmit: act(send), ...attached.props },
      messageBox("Follow up", boundToKept(draft)),
      attached.draw(),
      select({ ...bound(form, "allow"), "aria-label": "Approvals" }, ALLOW),
      submit("Send", "primary", { disabled: mustWait }),
    );
  };
});
