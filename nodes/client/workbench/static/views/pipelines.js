// The project's pipeline files, and a new one from a sentence.

import { go, link } from "../core/address.js";
import { get, settle } from "../core/api.js";
import { h } from "../core/dom.js";
import { fresh } from "../core/feed.js";
import { act, empty, loading, notice, pageHead, sendOnEnter, submit, when } from "../parts/controls.js";
import { icon } from "../parts/icons.js";

export function pipelinesView(_, redraw, signal) {
  const files = fresh(() => get("/pipelines/files"), redraw, signal, 5000);
  let progress = null;

  async function generate({ query }) {
    progress = notice("running", "Planning…");
    redraw();
    const run = await settle({ query, plan_only: true }).catch((error) => ({ error: error.message }));
    if (signal.aborted) return;
    if (run.status === "succeeded") return go(link("/editor", { from: run.id }));
    progress = notice("failed", run.error);
    redraw();
  }

  const row = ({ path, name, description, modified }) =>
    h(
      "a.run-row",
      { key: path, href: link("/editor", { file: path }) },
      icon("file"),
      h(
        "span.what",
        {},
        h("strong", {}, name || path),
        h("small", {}, [name && path, description].filter(Boolean).join(" · ")),
      ),
      when(modified),
    );
  const content = (found) =>
    found.length
      ? h("div.card.rows", {}, found.map(row))
      : empty(
          "pipelines",
          "No pipeline files yet",
          "A pipeline is a YAML file of steps in the project folder. Generate one from a sentence, or start a new one.",
        );

  return () =>
    h(
      "div.page",
      {},
      pageHead(
        "Pipelines",
        "Plans that you keep, edit and run again.",
        h("a.button", { href: link("/editor") }, icon("plus"), "New pipeline"),
      ),
      h(
        "form.card.follow",
        { onsubmit: act(generate) },
        h("textarea", {
          name: "query",
          rows: 1,
          required: true,
          "aria-label": "Describe a pipeline",
          placeholder: "Describe a pipeline in a sentence",
          onkeydown: sendOnEnter,
        }),
        submit("Generate"),
      ),
      progress,
      files.value ? content(files.value) : loading(files.error),
    );
}
