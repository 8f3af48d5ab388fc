// The project's pipeline files, and a new one from a sentence.

import { go, link } from "../core/address.js";
import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { Resource } from "../core/resource.js";
import { bound, state } from "../core/state.js";
import { act, empty, loaded, messageBox, notice, pageHead, submit, when } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { Launch } from "../parts/launch.js";
import { triggerList } from "../parts/triggers.js";

/** @type {View} */
export function pipelinesView(_, signal) {
  const files = new Resource(() => get("/api/pipelines/files"), signal, { rest: 5000 }).for();
  const form = state({ query: "" });
  const launch = new Launch(signal);
  const generate = () => launch.isUnderWay || launch.start({ query: form.query, plan_only: true });

  function progress() {
    const run = launch.live?.run;
    if (run?.status === "succeeded") go(link("/editor", { from: run.id }));
    return run?.error ? notice("failed", run.error) : launch.live && notice("running", "Planning…");
  }

  /** @param {Api["PipelineEntry"]} file */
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
        messageBox("Describe a pipeline", {
          ...bound(form, "query"),
          placeholder: "Describe a pipeline in a sentence",
        }),
        submit("Generate"),
      ),
      progress(),
      loaded(files, content),
      triggerList({}),
    );
}
