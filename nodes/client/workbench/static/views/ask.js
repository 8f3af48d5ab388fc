// The first page: a request in words, which begins a conversation.

import { chatLink, go, link } from "../core/address.js";
import { get, startRun } from "../core/api.js";
import { h } from "../core/dom.js";
import { takeFocus } from "../core/focus.js";
import { Resource } from "../core/resource.js";
import { bound, kept, state } from "../core/state.js";
import { Attachments } from "../parts/attach.js";
import { act, button, field, messageBox, notice, select, submit } from "../parts/controls.js";
import { ALLOW, allowed } from "../parts/followup.js";
import { Launch } from "../parts/launch.js";
import { adviceView, MODES, planPreview } from "../parts/plan.js";
import { runList } from "../parts/runs.js";

/** @type {View} */
export function askView(_, signal) {
  const form = state({ query: "", workspace: "", mode: "agent", ...kept.read("ask"), allow: "" });
  addEventListener("pagehide", () => kept.write("ask", form), { signal });
  signal.addEventListener("abort", () => kept.write("ask", form));
  const recent = new Resource(() => get("/api/runs", { limit: 5 }), signal).for();
  const agents = new Resource(() => get("/api/agents"), signal, { rest: 5000 }).for();
  const launch = new Launch(signal);
  const attached = new Attachments();
  let planned = ""; // the request, workspace and files that the preview is of

  const request = () => JSON.stringify([form.query, form.workspace, attached.files]);
  const preview = () => (planned === request() ? launch.live : null);
  const settings = () => ({
    workspace: form.workspace,
    mode: form.mode,
    allow: allowed(form.allow),
    attachments: attached.files,
  });

  async function ask() {
    const shown = preview()?.run;
    const work = shown?.status === "succeeded" ? { plan: shown.id } : { query: form.query };
    const run = await startRun({ ...work, ...settings() });
    form.query = "";
    go(chatLink(run.id));
  }

  function plan() {
    planned = request();
    return launch.start({ query: form.query, ...settings(), plan_only: true });
  }

  /** @param {import("../core/watch.js").Watch} live */
  function previewView({ run, cancel }) {
    if (!run?.ended)
      return notice("running", "Planning…", run && h("div.actions", {}, button("Cancel", cancel)));
    if (run.status !== "succeeded") return notice(run.status, run.error);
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
      advice &&
        adviceView(
          advice,
          advice.mode !== form.mode && button(`Use ${advice.mode} mode`, () => (form.mode = advice.mode)),
        ),
    );
  }

  function examples() {
    const offered = (agents.value ?? []).filter((agent) => !agent.error);
    const firsts = offered.flatMap((agent) =>
      (agent.actions ?? []).flatMap((action) => action.examples ?? []).slice(0, 1),
    );
    const chip = ({ request }) =>
      h("button.chip", { type: "button", onclick: () => (form.query = request) }, h("span", {}, request));
    return h("div.chips.examples", {}, firsts.slice(0, 4).map(chip));
  }

  function composer(live) {
    const mustWait = (Boolean(live) && launch.isUnderWay) || attached.isUploading;
    return h(
      "form.card.composer",
      { onsubmit: act(() => mustWait || ask()), ...attached.props },
      messageBox("Request", {
        ...bound(form, "query"),
        rows: 3,
        whenAdded: takeFocus,
        placeholder: "Describe the task. Enter sends; Shift+Enter adds a line.",
      }),
      h(
        "div.options",
        {},
        field(
          "Workspace",
          h("input", { ...bound(form, "workspace"), placeholder: "The project folder", spellcheck: "false" }),
        ),
        field("Mode", select(bound(form, "mode"), MODES)),
        field("Approvals", select(bound(form, "allow"), ALLOW)),
      ),
      h(
        "div.actions.end",
        {},
        attached.draw(),
        button("Preview plan and mode", plan, {
          symbol: "spark",
          kind: "quiet",
          disabled: mustWait || !form.query.trim(),
        }),
        submit(live?.run?.status === "succeeded" ? "Run this plan" : "Run", "primary", {
          disabled: mustWait,
        }),
      ),
    );
  }

  return () => {
    const live = preview();
    const runs = recent.value ?? [];
    return h(
      "div.page.narrow.ask",
      {},
      h(
        "header.hero",
        {},
        h("h1", {}, "What should the team do?"),
        h("p.muted", {}, "Switchboard plans the request and runs it on your agents."),
      ),
      composer(live),
      live ? previewView(live) : !form.query && examples(),
      runs.length > 0 &&
        h(
          "section.stack",
          {},
          h(
            "header.section-head",
            {},
            h("h2", {}, "Recent runs"),
            h("a", { href: link("/history") }, "All runs"),
          ),
          runList(runs),
        ),
    );
  };
}
