// A list of run summaries.

import { runLink } from "../core/address.js";
import { h } from "../core/dom.js";
import { count, duration } from "../core/format.js";
import { statusIcon, when } from "./controls.js";
import { outcome } from "./progress.js";
import { steadyList } from "./steady.js";
import { gist } from "./steps.js";

/** @param {Api["RunSummary"]} run */
function row(run) {
  const remarks = [run.file !== run.title && run.file, run.error && gist(run.error)].filter(Boolean);
  return h(
    "a.run-row",
    { href: runLink(run.id) },
    statusIcon(outcome(run)),
    h(
      "span.what",
      {},
      h("strong", {}, run.title || "Untitled"),
      remarks.length > 0 && h("small", {}, remarks.join(" · ")),
    ),
    h("span.extra", {}, run.preview ? "preview" : run.mode),
    h("span.extra", {}, count(run.step_count, "step")),
    h("span.extra", {}, run.seconds === null ? run.status : duration(run.seconds)),
    when(run.created),
  );
}

/** @param {Api["RunSummary"][]} runs */
export const runList = (runs, key = "") =>
  h(
    "div.card.rows",
    {},
    steadyList({ key, items: runs.map((run) => [run.id, row(run)]), gone: "No longer in this list." }),
  );
