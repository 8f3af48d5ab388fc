// Past and present runs, with search, filters and export. The address holds the search.

import { address, remember } from "../core/address.js";
import { download, get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { Resource } from "../core/resource.js";
import { beforeAnyRun, button, empty, loaded, pageHead, select } from "../parts/controls.js";
import { runList } from "../parts/runs.js";

const PAGE = 50;
const STATUSES = {
  "": "Any status",
  running: "Running",
  waiting: "Waiting",
  succeeded: "Succeeded",
  failed: "Failed",
  cancelled: "Cancelled",
  preview: "Preview",
};
const MODES = { "": "Any mode", agent: "Agent mode", pipeline: "Pipeline mode" };

/** Midnight here, in Unix seconds, at the start of a date or of the days after it. */
function midnight(date, later = 0) {
  const time = new Date(`${date}T00:00`);
  return time.setDate(time.getDate() + later) / 1000 || 0;
}

function filter() {
  const { q, status, mode, from, to } = address().query;
  return { q, status, mode, since: midnight(from), until: midnight(to, 1) };
}

const inAddress = (name, label) => ({
  value: address().query[name] ?? "",
  "aria-label": label,
  oninput: (event) => remember({ [name]: event.target.value, before: "" }),
});

/** Each entry of the browser's history keeps the row that was opened from it, for Back. */
const place = {
  onclick({ target }) {
    history.replaceState({ top: scrollY, href: target.closest("a")?.getAttribute("href") }, "");
  },
  whenAdded(list) {
    const { top = 0, href } = history.state ?? {};
    scrollTo(0, top);
    [...list.querySelectorAll("a")].find((row) => row.getAttribute("href") === href)?.focus();
  },
};

/** @type {View} */
export function historyView(_, signal) {
  // One more than a page says whether an older page exists.
  const load = async (search) => ({ search, ...(await get("/api/history", { ...search, limit: PAGE + 1 })) });
  const found = new Resource(load, signal, { rest: 200 });

  const page = (label, before) =>
    button(label, () => {
      remember({ before });
      scrollTo(0, 0);
    });
  /** @param {"json" | "csv"} format */
  const save = (format) =>
    button(format.toUpperCase(), () => download(`/api/export.${format}`, filter(), `runs.${format}`), {
      symbol: "download",
      "aria-label": `Export as ${format.toUpperCase()}`,
    });
  const day = (name, label) =>
    h(
      "label.day-filter",
      {},
      h("span.muted", {}, label),
      h("input", { type: "date", ...inAddress(name, label) }),
    );

  /** @param {Awaited<ReturnType<typeof load>>} value */
  function content({ search, runs, count: total }) {
    if (runs.length) {
      return [
        h("p.muted", { role: "status" }, count(total, "run")),
        runList(runs.slice(0, PAGE), JSON.stringify(search)),
        h(
          "div.actions.end",
          {},
          search.before && page("Newest", ""),
          runs.length > PAGE && page("Older", runs[PAGE - 1].id),
        ),
      ];
    }
    if (Object.values(search).some(Boolean))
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
        h("input", { type: "search", placeholder: "Search runs", ...inAddress("q", "Search runs") }),
        select(inAddress("status", "Status"), STATUSES),
        select(inAddress("mode", "Mode"), MODES),
        day("from", "From"),
        day("to", "To"),
      ),
      loaded(found.for({ ...filter(), before: address().query.before }), (value) =>
        h("div.stack", place, content(value)),
      ),
    );
}
