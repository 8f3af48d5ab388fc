// A list of run summaries.

import { runLink } from "../core/address.js";
import { h } from "../core/dom.js";
import { count, duration } from "../core/format.js";
import { statusIcon, when } from "./controls.js";

const row = (run) =>
  h(
    "a.run-row",
    { key: run.id, href: runLink(run.id) },
    statusIcon(run.status),
    h("span.what", {}, h("strong", {}, run.title || "Untitled"), run.error && h("small", {}, run.error)),
    h("span.extra", {}, run.mode),
    h("span.extra", {}, count(run.step_count, "step")),
    h("span.extra", {}, run.ended ? duration(run.ended - run.created) : run.status),
    when(run.created),
  );

export const runList = (runs) => h("div.card.rows", {}, runs.map(row));
