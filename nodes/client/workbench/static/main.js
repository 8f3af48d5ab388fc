// Signs in, draws the frame, and shows the view that the address names.

import { address, link } from "./core/address.js";
import { get } from "./core/api.js";
import { h, render } from "./core/dom.js";
import { onNews, startFeed } from "./core/feed.js";
import { canNotify, notifying, startNotifications, toggleNotifications } from "./core/notify.js";
import { Resource } from "./core/resource.js";
import { kept, mount, state } from "./core/state.js";
import { button, clearToast, empty, notice } from "./parts/controls.js";
import { icon } from "./parts/icons.js";
import { agentsView } from "./views/agents.js";
import { askView } from "./views/ask.js";
import { chatView } from "./views/chat.js";
import { editorView } from "./views/editor.js";
import { historyView } from "./views/history.js";
import { inboxView } from "./views/inbox.js";
import { insightsView } from "./views/insights.js";
import { pipelinesView } from "./views/pipelines.js";
import { runView } from "./views/run.js";
import { signInView, tokenIn } from "./views/signin.js";

const SECTIONS = {
  Ask: "/",
  Inbox: "/inbox",
  History: "/history",
  Pipelines: "/pipelines",
  Agents: "/agents",
  Insights: "/insights",
};
/** @type {Map<string, [string, View]>} */
const PAGES = new Map([
  ["", ["Ask", askView]],
  ["chat", ["Ask", chatView]],
  ["inbox", ["Inbox", inboxView]],
  ["history", ["History", historyView]],
  ["runs", ["History", runView]],
  ["pipelines", ["Pipelines", pipelinesView]],
  ["editor", ["Pipelines", editorView]],
  ["agents", ["Agents", agentsView]],
  ["insights", ["Insights", insightsView]],
]);
/** @type {[string, View]} */
const NOT_FOUND = ["Not found", () => () => empty("ask", "No such page", "Choose one from the menu.")];

const root = document.documentElement;
const shown = state({ section: "", visit: 0, draw: /** @type {() => unknown} */ (() => null), online: true });
const inbox = new Resource(() => get("/api/inbox"), new AbortController().signal);
let leave = new AbortController();

function toggleTheme() {
  const dark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.dataset.theme = dark ? "light" : "dark"));
}

function menu(waiting) {
  const item = ([name, path]) =>
    h(
      "a",
      { href: link(path), "aria-current": name === shown.section && "page" },
      icon(name.toLowerCase()),
      h("span", {}, name),
      name === "Inbox" && waiting > 0 && h("span.count", {}, waiting),
    );
  const tool = (symbol, label, work) =>
    button(h("span", {}, label), work, { key: symbol, symbol, kind: "quiet", "aria-label": label });
  const logo = h("img", { src: "/static/icon.svg", alt: "", width: 26, height: 26 });
  return h(
    "header.side",
    {},
    button("Skip to content", () => document.querySelector("main")?.focus(), { kind: "skip" }),
    h("a.brand", { href: link("/") }, logo, "Switchboard"),
    h("nav", {}, Object.entries(SECTIONS).map(item)),
    h(
      "div.tools",
      {},
      canNotify && tool("bell", notifying() ? "Mute notifications" : "Notify me", toggleNotifications),
      tool("theme", "Switch theme", toggleTheme),
    ),
  );
}

function frame() {
  const waiting = inbox.for().value?.length ?? 0;
  document.title = `${waiting ? `(${waiting}) ` : ""}${shown.section} · Switchboard`;
  const enter = (main) => main.contains(document.activeElement) || main.focus({ preventScroll: true });
  return [
    menu(waiting),
    h("main", { key: shown.visit, tabindex: -1, whenAdded: enter }, shown.draw()),
    !shown.online && h("div.offline", {}, notice("running", "Connection lost. Reconnecting…")),
  ];
}

/** Takes the token out of the address and of the browser's history, and goes to the page that was wanted. */
function takeToken() {
  localStorage.setItem("token", tokenIn(location.hash));
  history.replaceState(null, "", kept.read("wanted") || link("/"));
  kept.write("wanted", null);
}

function navigate() {
  if (location.hash.startsWith("#token=")) {
    takeToken();
    return location.reload();
  }
  if (!isSignedIn) return kept.write("wanted", location.hash);
  clearToast();
  leave.abort();
  leave = new AbortController();
  const [section, view] = PAGES.get(address().page) ?? NOT_FOUND;
  Object.assign(shown, { section, visit: shown.visit + 1, draw: view(address(), leave.signal) });
  scrollTo(0, 0);
}

root.dataset.theme = localStorage.getItem("theme") ?? "";
history.scrollRestoration = "manual";
if (location.hash.startsWith("#token=")) takeToken();
const isSignedIn = Boolean(localStorage.getItem("token"));
const draw = isSignedIn ? frame : signInView();
mount(() => render(document.getElementById("app"), draw()));
addEventListener("hashchange", navigate);
addEventListener("storage", ({ key }) => key === "token" && location.reload()); // in another tab
addEventListener("signedout", () => {
  localStorage.removeItem("token");
  kept.write("refused", true);
  location.reload();
});
navigate();
if (isSignedIn) {
  onNews((news) => (shown.online = news.online ?? shown.online));
  startFeed();
  startNotifications();
}
