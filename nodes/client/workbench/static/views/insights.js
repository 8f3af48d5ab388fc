// How runs and agents have done.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, dollars, duration, number, percent } from "../core/format.js";
import { Resource } from "../core/resource.js";
import { beforeAnyRun, loaded, pageHead } from "../parts/controls.js";

const MOST_PIPELINES = 20;

const dayName = (date, more) =>
  new Date(`${date}T12:00`).toLocaleDateString("en", { weekday: "short", ...more });

/** @type {View} */
export function insightsView(_, signal) {
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  const insights = new Resource(() => get("/api/insights", { timezone: timeZone }), signal, {
    rest: 2000,
  }).for();
  /** @param {Api["Insights"]} data */
  const content = (data) =>
    data.runs || data.tokens
      ? [
          figures(data),
          h("div.charts", {}, trend(data.days), modes(data)),
          data.tokens > 0 && spending(data),
          data.agents.length > 0 && agents(data.agents),
        ]
      : beforeAnyRun(
          "insights",
          "No figures yet",
          "Success rates, durations and tokens show here after the first run.",
        );
  return () =>
    h(
      "div.page",
      {},
      pageHead("Insights", "From every run in this project's journal."),
      loaded(insights, content),
    );
}

/** @param {Api["Insights"]} data */
function figures(data) {
  const figure = (name, value, note) =>
    h("div.card", {}, h("dt", {}, name), h("dd", {}, value), h("dd.muted", {}, note));
  return h(
    "dl.figures",
    {},
    figure("Runs", number(data.runs), "without previews"),
    figure(
      "Success rate",
      percent(data.success_rate),
      `${number(data.succeeded)} succeeded, ${number(data.failed)} failed`,
    ),
    figure("Mean duration", duration(data.mean_seconds), "spent running"),
    figure("Cost", price(data), count(data.tokens, "token")),
    figure(
      "Advice followed",
      percent(data.followed_rate),
      `${number(data.followed)} of ${count(data.advised, "run")}`,
    ),
  );
}

const legend = (names) =>
  h(
    "div.meta",
    {},
    Object.entries(names).map(([tone, name]) => h("span.legend", { class: tone }, h("span.swatch"), name)),
  );

/** @param {Api["Day"][]} days */
function trend(days) {
  const most = Math.max(1, ...days.map((day) => day.runs));
  const column = ({ date, runs, succeeded, failed }) => {
    const piece = (tone, size) =>
      size > 0 && h("span.piece", { class: tone, style: { height: `${(85 * size) / most}%` } });
    const summary = `${date}: ${count(runs, "run")}, ${succeeded} succeeded, ${failed} failed`;
    return h(
      "div.day",
      { role: "img", title: summary, "aria-label": summary },
      h(
        "div.column",
        {},
        h("small", {}, number(runs)),
        piece("pending", runs - succeeded - failed),
        piece("failed", failed),
        piece("succeeded", succeeded),
      ),
      h("small", {}, dayName(date)),
    );
  };
  return h(
    "section.card",
    {},
    h(
      "header",
      {},
      h("h2", {}, "Last 7 days"),
      legend({ succeeded: "Succeeded", failed: "Failed", pending: "Other" }),
    ),
    h("div.trend", {}, days.map(column)),
  );
}

const meter = (share, tone) =>
  h("span.meter", { class: tone }, h("span", { style: { width: `${100 * share}%` } }));

/** @param {Api["Insights"]} data */
function modes({ runs, agent_runs, pipeline_runs }) {
  const row = (name, part) =>
    h(
      "div.stack.tight",
      {},
      h(
        "div.section-head",
        {},
        h("strong", {}, name),
        h("span.muted", {}, `${count(part, "run")} · ${percent(part / (runs || 1))}`),
      ),
      meter(part / (runs || 1)),
    );
  return h(
    "section.card",
    {},
    h("header", {}, h("h2", {}, "Modes")),
    row("Agent", agent_runs),
    row("Pipeline", pipeline_runs),
  );
}

function table(columns, rows) {
  const row = ([name, ...cells]) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, name),
      cells.map((cell) => h("td", {}, cell)),
    );
  const head = h(
    "tr",
    {},
    columns.map((name) => h("th", { scope: "col" }, name)),
  );
  return h("section.card.flush", {}, h("table", {}, h("thead", {}, head), h("tbody", {}, rows.map(row))));
}

/** @param {Api["AgentFigures"][]} rows */
const agents = (rows) =>
  table(
    ["Agent", "Steps", "Success", "Mean time", "Tokens"],
    rows.map(({ id, steps, success_rate, mean_seconds, tokens }) => [
      id,
      number(steps),
      [meter(success_rate, "succeeded"), h("span", {}, percent(success_rate))],
      duration(mean_seconds),
      number(tokens),
    ]),
  );

/** @param {{cost: number, partly_unpriced: boolean}} spent */
function price({ cost, partly_unpriced }) {
  if (!partly_unpriced) return dollars(cost);
  return cost ? `At least ${dollars(cost)}` : dollars(null);
}

/** @param {Api["Insights"]} data */
function spending({ days, models, pipelines, partly_unpriced }) {
  /** @type {(title: string, rows: Api["Spender"][], unnamed?: string) => unknown} */
  const by = (title, rows, unnamed) =>
    table(
      [title, "Tokens", "Cost"],
      rows.map((row) => [row.name || unnamed, number(row.tokens), price(row)]),
    );
  const dated = days
    .filter((day) => day.tokens)
    .toReversed()
    .map((day) => ({ ...day, name: dayName(day.date, { month: "short", day: "numeric" }) }));
  return [
    h(
      "div.spending",
      {},
      by("Day", dated),
      by("Model", models, "Not named"),
      by("Pipeline", pipelines.slice(0, MOST_PIPELINES), "Requests in words"),
    ),
    partly_unpriced &&
      h(
        "p.muted",
        {},
        "Some calls had no known price. To price later ones, set prices under [llm] in config.toml.",
      ),
  ];
}
