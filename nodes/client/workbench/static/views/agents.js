// The team: each agent's health and actions, and what it has been told to prefer.

import { address, remember } from "../core/address.js";
import { change, get } from "../core/api.js";
import { h } from "../core/dom.js";
import { takeFocus } from "../core/focus.js";
import { percent } from "../core/format.js";
import { Resource } from "../core/resource.js";
import { bound, state } from "../core/state.js";
import {
  act,
  empty,
  iconButton,
  loaded,
  notice,
  pageHead,
  riskBadge,
  select,
  submit,
  tabs,
} from "../parts/controls.js";
import { steadyList } from "../parts/steady.js";
import { trial } from "../parts/trial.js";

/** @param {Api["NodeDescriptor"]} agent */
function actionsOf(agent) {
  const offered = (agent.actions ?? []).filter((action) => !action.hidden);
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

const LOOK_MS = 5000; // an agent's health is no run's event

/** @type {View} */
export function agentsView(_, signal) {
  const load = () => Promise.all([get("/api/agents"), get("/api/status")]);
  const team = new Resource(load, signal, { every: LOOK_MS }).for();
  const stated = new Resource(() => get("/api/preferences"), signal).for();
  const form = state({ agent: "router", text: "" });

  /** @param {Api["NodeDescriptor"]} agent */
  function detail(agent) {
    const actions = actionsOf(agent);
    const action = actions.find(({ name }) => name === address().query.action) ?? actions[0];
    return h(
      "section.card.agent",
      { key: agent.id, tabindex: -1 },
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
              remember({ action }),
            ),
            h("p", {}, riskBadge(action.risk), " ", action.description),
            trial({ key: action.name, agent, action }),
          ],
    );
  }

  /** @param {Api["NodeDescriptor"][]} agents */
  function preferences(agents) {
    const add = async () => {
      stated.set(await change("post", "/api/preferences", {}, { ...form }));
      form.text = "";
    };
    const forget = async (preference) =>
      stated.set(await change("delete", "/api/preferences/{preference}", { preference }));
    const owners = {
      router: "Planner",
      ...Object.fromEntries(agents.filter((agent) => agent.uses_model).map(({ id }) => [id, id])),
    };
    /** @param {Api["Preference"]} preference */
    const row = ({ id, agent, text, confidence, in_use }) =>
      h(
        "div.preference",
        {},
        h("span.badge", {}, owners[agent] ?? agent),
        h("div.plain", {}, text),
        h("small.muted", {}, `${percent(confidence)} confidence`, !in_use && ", left out of prompts"),
        iconButton("close", `Forget "${text}"`, () => forget(id)),
      );
    const none = "None yet. What you add here, or give as feedback on an answer, goes into later prompts.";
    return h(
      "section.card.preferences",
      {},
      h("header", {}, h("h2", {}, "Preferences")),
      loaded(stated, (all) => [
        steadyList({ items: all.map((each) => [String(each.id), row(each)]), gone: "Forgotten." }),
        !all.length && h("p.muted", {}, none),
      ]),
      h(
        "form.inline",
        { onsubmit: act(add) },
        select({ ...bound(form, "agent"), "aria-label": "For" }, owners),
        h("input", {
          ...bound(form, "text"),
          required: true,
          maxlength: 500,
          "aria-label": "Preference",
          placeholder: "Keep answers under 100 words",
        }),
        submit("Add", ""),
      ),
    );
  }

  /** @param {Awaited<ReturnType<typeof load>>} team */
  function content([agents, status]) {
    if (!agents.length)
      return empty(
        "agents",
        "No agent has registered",
        "Add one with `switchboard add FILE`, or check the wiring with `switchboard doctor`.",
      );
    const chosen = agents.find(({ id }) => id === address().query.agent) ?? agents[0];
    const row = (agent) =>
      h(
        "button.agent-row",
        {
          type: "button",
          key: agent.id,
          "aria-pressed": agent === chosen,
          onclick: () => {
            remember({ agent: agent.id, action: "" });
            queueMicrotask(() => takeFocus(document.querySelector(".agent")));
          },
        },
        h("strong", {}, agent.id),
        health(
          agent,
          status.agents.find(({ id }) => id === agent.id),
        ),
        h("small", {}, agent.description),
      );
    return [h("div.team", {}, h("div.card.rows", {}, agents.map(row)), detail(chosen)), preferences(agents)];
  }

  return () =>
    h(
      "div.page",
      {},
      pageHead("Agents", "What the team can do. Choose an action to try it."),
      loaded(team, content),
    );
}
