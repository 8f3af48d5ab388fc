// The team: each agent's health and actions, and what it has been told to prefer.

import { remember } from "../core/address.js";
import { call, get, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { fresh } from "../core/feed.js";
import { percent } from "../core/format.js";
import {
  act,
  empty,
  iconButton,
  loading,
  notice,
  pageHead,
  riskBadge,
  select,
  submit,
  tabs,
} from "../parts/controls.js";
import { trial } from "../parts/trial.js";

function actionsOf(agent) {
  const offered = agent.actions.filter((action) => !action.hidden);
  return offered.length
    ? offered
    : [{ name: agent.id, description: "", schema: agent.inputs, risk: agent.risk }];
}

function health(agent, load) {
  if (agent.error) return h("span.badge.failed", {}, "Unavailable");
  if (load?.busy || load?.queued)
    return h("span.badge.running", {}, `${load.busy} busy`, load.queued > 0 && `, ${load.queued} queued`);
  return h("span.badge.succeeded", {}, "Ready");
}

export function agentsView({ query }, redraw, signal) {
  const team = fresh(
    () => Promise.all([get("/agents"), get("/status"), get("/preferences")]),
    redraw,
    signal,
  );
  const poll = setInterval(team.reload, 5000); // an agent's health is no run's event
  signal.addEventListener("abort", () => clearInterval(poll));
  const shown = { agent: query.agent, action: query.action };
  const show = (changes) => {
    remember(Object.assign(shown, changes));
    redraw();
  };

  function detail(agent) {
    const actions = actionsOf(agent);
    const action = actions.find(({ name }) => name === shown.action) ?? actions[0];
    return h(
      "section.card.agent",
      { key: agent.id },
      h(
        "header",
        {},
        h("h2", {}, agent.id, agent.alias && ` (${agent.alias})`),
        h("span.muted", {}, `Up to ${agent.concurrency} at once`),
      ),
      h("p.plain", {}, agent.description),
      agent.error
        ? notice("failed", agent.error)
        : [
            tabs(Object.fromEntries(actions.map(({ name }) => [name, name])), action.name, (action) =>
              show({ action }),
            ),
            h("p", {}, riskBadge(action.risk), " ", action.description),
            trial({ key: action.name, agent, action }),
          ],
    );
  }

  function preferences(agents, stated) {
    const add = async (body, form) => {
      await post("/preferences", body);
      form.elements.text.value = "";
      team.reload();
    };
    const owners = {
      router: "Planner",
      ...Object.fromEntries(agents.filter((agent) => agent.uses_model).map(({ id }) => [id, id])),
    };
    const row = ({ id, agent, text, confidence }) =>
      h(
        "li",
        { key: id },
        h("span.badge", {}, owners[agent] ?? agent),
        h("div.plain", {}, text),
        h("small.muted", {}, `${percent(confidence, 1)} confidence`),
        iconButton("close", `Forget "${text}"`, () => call("DELETE", `/preferences/${id}`).then(team.reload)),
      );
    return h(
      "section.card",
      {},
      h("header", {}, h("h2", {}, "Preferences")),
      stated.length
        ? h("ul.entries.bare", {}, stated.map(row))
        : h(
            "p.muted",
            {},
            "None yet. What you add here, or give as feedback on an answer, goes into later prompts.",
          ),
      h(
        "form.inline",
        { onsubmit: act(add) },
        select({ name: "agent", "aria-label": "For" }, owners),
        h("input", {
          name: "text",
          required: true,
          maxlength: 500,
          "aria-label": "Preference",
          placeholder: "Keep answers under 100 words",
        }),
        submit("Add", ""),
      ),
    );
  }

  function content([agents, status, stated]) {
    if (!agents.length)
      return empty(
        "agents",
        "No agent has registered",
        "Add one with `switchboard add FILE`, or check the wiring with `switchboard doctor`.",
      );
    const chosen = agents.find(({ id }) => id === shown.agent) ?? agents[0];
    const row = (agent) =>
      h(
        "button.agent-row",
        {
          type: "button",
          key: agent.id,
          "aria-pressed": agent === chosen,
          onclick: () => show({ agent: agent.id, action: "" }),
        },
        h("strong", {}, agent.id),
        health(
          agent,
          status.agents.find(({ id }) => id === agent.id),
        ),
        h("small", {}, agent.description),
      );
    return [
      h("div.team", {}, h("div.card.rows", {}, agents.map(row)), detail(chosen)),
      preferences(agents, stated),
    ];
  }

  return () =>
    h(
      "div.page",
      {},
      pageHead("Agents", "What the team can do. Choose an action to try it."),
      team.value ? content(team.value) : loading(team.error),
    );
}
