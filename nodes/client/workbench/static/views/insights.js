// How runs and agents have done.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { fresh } from "../core/feed.js";
import { count, duration, number, percent } from "../core/format.js";
import { beforeAnyRun, loading, pageHead } from "../parts/controls.js";

export function insightsView(_, redraw, signal) {
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  const insights = fresh(() => get("/insights", { timezone: timeZone }), redraw, signal, 2000);
  const content = (data) =>
    data.runs
      ? [
          figures(data),
          h("div.charts", {}, trend(data.days), modes(data)),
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
      insights.value ? content(insights.value) : loading(insights.error),
    );
}

function figures(data) {
  const figure = (name, value, note) =>
    h("div.card", {}, h("dt", {}, name), h("dd", {}, value), h("dd.muted", {}, note));
  return h(
    "dl.figures",
    {},
    figure("Runs", number(data.runs), count(data.tokens, "token")),
    figure(
      "Success rate",
      percent(data.succeeded, data.succeeded + data.failed),
      `${number(data.succeeded)} succeeded, ${number(data.failed)} failed`,
    ),
    figure("Mean duration", duration(data.mean_seconds), "of runs that ended"),
    figure(
      "Recommendation followed",
      percent(data.followed, data.advised),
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
      h("small", {}, new Date(`${date}T12:00`).toLocaleDateString("en", { weekday: "short" })),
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

const meter = (part, whole, tone) =>
  h("span.meter", { class: tone }, h("span", { style: { width: `${whole ? (100 * part) / whole : 0}%` } }));

function modes({ runs, agent_runs, pipeline_runs }) {
  const row = (name, part) =>
    h(
      "div.stack.tight",
      {},
      h(
        "div.section-head",
        {},
        h("strong", {}, name),
        h("span.muted", {}, `${count(part, "run")} · ${percent(part, runs)}`),
      ),
      meter(part, runs),
    );
  return h(
    "section.card",
    {},
    h("header", {}, h("h2", {}, "Modes")),
    row("Agent", agent_runs),
    row("Pipeline", pipeline_runs),
  );
}

function agents(rows) {
  const row = (agent) =>
    h(
      "tr",
      { key: agent.id },
      h("th", { scope: "row" }, agent.id),
      h("td", {}, number(agent.steps)),
      h(
        "td",
        {},
        meter(agent.steps - agent.failed, agent.steps, "succeeded"),
        h("span", {}, percent(agent.steps - agent.failed, agent.steps)),
      ),
      h("td", {}, duration(agent.mean_seconds)),
      h("td", {}, number(agent.tokens)),
    );
  return h(
    "section.card.flush",
    {},
    h(
      "table",
      {},
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          ["Agent", "Steps", "Success", "Mean time", "Tokens"].map((name) => h("th", { scope: "col" }, name)),
        ),
      ),
      h("tbody", {}, rows.map(row)),
    ),
  );
}
