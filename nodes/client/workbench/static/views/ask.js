// The first page: a request in words.

import { go, link, runLink } from "../core/address.js";
import { get, post, settle } from "../core/api.js";
import { h } from "../core/dom.js";
import { fresh } from "../core/feed.js";
import { act, button, field, notice, select, sendOnEnter, submit } from "../parts/controls.js";
import { adviceView, MODES, planPreview } from "../parts/plan.js";
import { runList } from "../parts/runs.js";

const ALLOW = {
  "": "Ask before any change",
  write: "Allow file changes",
  "write,execute": "Allow changes and commands",
};

export function askView(_, redraw, signal) {
  const form = {
    query: "",
    workspace: "",
    mode: "agent",
    ...JSON.parse(sessionStorage.getItem("ask")),
    allow: "",
  };
  const recent = fresh(() => get("/runs", { limit: 5 }), redraw, signal);
  const agents = fresh(() => get("/agents"), redraw, signal, 5000);
  let preview = null; // {} while the model plans, then {run}

  function change(changes) {
    Object.assign(form, changes);
    sessionStorage.setItem("ask", JSON.stringify(form));
    if ("query" in changes) preview = null;
    redraw();
  }
  const bound = (name) => ({ value: form[name], oninput: (event) => change({ [name]: event.target.value }) });
  const body = () => ({ ...form, allow: form.allow.split(",").filter(Boolean) });

  async function ask() {
    const run = await post("/runs", body());
    change({ query: "" });
    go(runLink(run.id));
  }

  async function plan(_, source) {
    if (!source.form.reportValidity()) return;
    const mine = (preview = {});
    redraw();
    try {
      mine.run = await settle({ ...body(), plan_only: true });
    } finally {
      if (!mine.run) preview = null;
      redraw();
    }
  }

  function previewView({ run }) {
    if (!run) return notice("running", "Planning…");
    if (run.status !== "succeeded") return notice("failed", run.error);
    const { advice, steps } = run;
    return h(
      "section.card.flush",
      {},
      h(
        "header",
        {},
        h("h2", {}, "Plan"),
        h("a.button", { href: link("/editor", { from: run.id }) }, "Edit as a pipeline"),
      ),
      planPreview({ steps }),
      adviceView(
        advice,
        advice.mode !== form.mode && button(`Use ${advice.mode} mode`, () => change({ mode: advice.mode })),
      ),
    );
  }

  const examples = () =>
    (agents.value ?? [])
      .filter((agent) => !agent.error)
      .flatMap((agent) => agent.actions.flatMap((action) => action.examples).slice(0, 1))
      .slice(0, 4);

  return () =>
    h(
      "div.page.narrow.ask",
      {},
      h(
        "header.hero",
        {},
        h("h1", {}, "What should the team do?"),
        h("p.muted", {}, "Switchboard plans the request and runs it on your agents."),
      ),
      h(
        "form.card.composer",
        { onsubmit: act(ask) },
        h("textarea", {
          ...bound("query"),
          rows: 3,
          required: true,
          autofocus: true,
          "aria-label": "Request",
          placeholder: "Describe the task. Enter sends; Shift+Enter adds a line.",
          onkeydown: sendOnEnter,
        }),
        h(
          "div.options",
          {},
          field(
            "Workspace",
            h("input", { ...bound("workspace"), placeholder: "The project folder", spellcheck: "false" }),
          ),
          field("Mode", select(bound("mode"), MODES)),
          field("Approvals", select(bound("allow"), ALLOW)),
        ),
        h(
          "div.actions.end",
          {},
          button("Preview plan and mode", plan, { symbol: "spark", kind: "quiet" }),
          submit("Run"),
        ),
      ),
      preview
        ? previewView(preview)
        : !form.query &&
            h(
              "div.chips.examples",
              {},
              examples().map(({ request }) =>
                h(
                  "button.chip",
                  { type: "button", onclick: () => change({ query: request }) },
                  h("span", {}, request),
                ),
              ),
            ),
      recent.value?.length > 0 &&
        h(
          "section.stack",
          {},
          h(
            "header.section-head",
            {},
            h("h2", {}, "Recent runs"),
            h("a", { href: link("/history") }, "All runs"),
          ),
          runList(recent.value),
        ),
    );
}
