// Past and present runs, with search, filters and export.

import { remember } from "../core/address.js";
import { download, get, withQuery } from "../core/api.js";
import { h } from "../core/dom.js";
import { fresh } from "../core/feed.js";
import { beforeAnyRun, button, empty, loading, pageHead, select } from "../parts/controls.js";
import { runList } from "../parts/runs.js";

const PAGE = 50;
const STATUSES = {
  "": "Any status",
  running: "Running",
  waiting: "Waiting",
  succeeded: "Succeeded",
  failed: "Failed",
  cancelled: "Cancelled",
};
const MODES = { "": "Any mode", agent: "Agent mode", pipeline: "Pipeline mode" };

export function historyView({ query }, redraw, signal) {
  const filter = { q: query.q ?? "", status: query.status ?? "", mode: query.mode ?? "" };
  let before = query.before ?? "";
  // One more than a page says whether an older page exists.
  const runs = fresh(() => get("/runs", { ...filter, before, limit: PAGE + 1 }), redraw, signal, 200);

  function turn(to) {
    before = to;
    remember({ ...filter, before });
    runs.reload();
  }
  const bound = (name, label) => ({
    value: filter[name],
    "aria-label": label,
    oninput(event) {
      filter[name] = event.target.value;
      turn("");
    },
  });
  const page = (label, to) =>
    button(label, () => {
      turn(to);
      scrollTo(0, 0);
    });
  const save = (format) =>
    button(format.toUpperCase(), () => download(withQuery(`/export.${format}`, filter), `runs.${format}`), {
      symbol: "download",
      "aria-label": `Export as ${format.toUpperCase()}`,
    });

  function content(found) {
    if (found.length) {
      return [
        runList(found.slice(0, PAGE)),
        h(
          "div.actions.end",
          {},
          before && page("Newest", ""),
          found.length > PAGE && page("Older", found[PAGE - 1].id),
        ),
      ];
    }
    if (Object.values(filter).some(Boolean))
      return empty("history", "No run matches", "Try other words, or clear a filter.");
    return beforeAnyRun(
      "history",
      "No runs yet",
      "Every run is kept here, whether it came from this page, the command line or a schedule.",
    );
  }

  return () =>
    h(
      "div.page",
      {},
      pageHead("History", "Every run, newest first.", save("json"), save("csv")),
      h(
        "div.filters",
        { role: "search" },
        h("input", { type: "search", placeholder: "Search runs", ...bound("q", "Search runs") }),
        select(bound("status", "Status"), STATUSES),
        select(bound("mode", "Mode"), MODES),
      ),
      runs.value && !runs.error?.status ? content(runs.value) : loading(runs.error),
    );
}
