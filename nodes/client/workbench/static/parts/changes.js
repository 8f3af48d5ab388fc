// All that a run did to files, as one diff, and the way to take it back.

import { change, get } from "../core/api.js";
import { component, h } from "../core/dom.js";
import { count } from "../core/format.js";
import { Resource } from "../core/resource.js";
import { button, empty, loaded, notice, toast } from "./controls.js";
import { diffView } from "./diff.js";

/** @param {Run} run */
export const mayHaveChanged = ({ steps }) =>
  steps.some(({ risk, attempts, wait }) => attempts > 0 && risk !== "read" && wait?.kind !== "approval");

const listed = (title, lines) =>
  lines.length > 0 && notice("waiting", h("p", {}, title), h("pre.error", { tabindex: 0 }, lines.join("\n")));

export const changeList = component(
  "div.changes.stack",
  (/** @type {{run: Run}} */ { run: { id } }, { signal }) => {
    const changes = new Resource(() => get("/api/runs/{run}/changes", { run: id }), signal, { rest: 1000 });

    async function undo(version) {
      try {
        const { restored } = await change("post", "/api/runs/{run}/undo", { run: id }, { version });
        toast(`Put back ${count(restored.length, "file")}.`);
      } finally {
        changes.reload();
      }
    }

    return ({ run }) =>
      loaded(changes.for([run.seq]), ({ version, files, lasting }) => {
        const withStatus = (status) => files.filter((file) => file.status === status);
        const [undoable, undone, refused] = ["undoable", "undone", "refused"].map(withStatus);
        if (!files.length && !lasting.length)
          return empty("file", "No changes", "This run has changed no file.");
        return [
          h(
            "div.actions",
            {},
            run.ended &&
              undoable.length > 0 &&
              button(`Undo ${count(undoable.length, "change")}`, () => undo(version), {
                key: version,
                symbol: "retry",
              }),
            undone.length > 0 && h("span.badge.running", {}, `${count(undone.length, "change")} undone`),
          ),
          listed(
            "An undo leaves these files as they are:",
            refused.map(({ path, reason }) => `${path}: ${reason}`),
          ),
          listed(
            "These steps cannot be undone:",
            lasting.map(({ step, reason }) => `${step}: ${reason}`),
          ),
          files.length > 0 && diffView({ diff: files.map(({ diff }) => diff).join("") }),
        ];
      });
  },
);
