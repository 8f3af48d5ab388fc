// Signs in, draws the frame, and shows the view that the address names.

import { address, link } from "./core/address.js";
import { get } from "./core/api.js";
import { h, render } from "./core/dom.js";
import { fresh, onNews, startFeed } from "./core/feed.js";
import { canNotify, notifying, startNotifications, toggleNotifications } from "./core/notify.js";
import { button, empty, notice } from "./parts/controls.js";
import { icon } from "./parts/icons.js";
import { agentsView } from "./views/agents.js";
import { askView } from "./views/ask.js";
import { editorView } from "./views/editor.js";
import { historyView } from "./views/history.js";
import { inboxView } from "./views/inbox.js";
import { insightsView } from "./views/insights.js";
import { pipelinesView } from "./views/pipelines.js";
import { runView } from "./views/run.js";
import { signInView } from "./views/signin.js";

const SECTIONS = {
  Ask: "/",
  Inbox: "/inbox",
  History: "/history",
  Pipelines: "/pipelines",
  Agents: "/agents",
  Insights: "/insights",
};
// A view takes (address, redraw, signal) and returns what draws it. The signal aborts when it is left.
const PAGES = new Map([
  ["", ["Ask", askView]],
  ["inbox", ["Inbox", inboxView]],
  ["history", ["History", historyView]],
  ["runs", ["History", runView]],
  ["pipelines", ["Pipelines", pipelinesView]],
  ["editor", ["Pipelines", editorView]],
  ["agents", ["Agents", agentsView]],
  ["insights", ["Insights", insightsView]],
]);
const NOT_FOUND = ["Not found", () => () => empty("ask", "No such page", "Choose one from the menu.")];

const app = document.getElementById("app");
const root = document.documentElement;
const main = () => app.querySelector("main");
let [section, leave, inbox, online] = ["", null, null, true];

function toggleTheme() {
  const dark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.dataset.theme = dark ? "light" : "dark"));
}

function drawFrame() {
  if (!localStorage.getItem("token")) return render(app, signInView());
  const waiting = inbox?.value?.length ?? 0;
  const item = ([name, path]) =>
    h(
      "a",
      { href: link(path), "aria-current": name === section && "page" },
      icon(name.toLowerCase()),
      h("span", {}, name),
      name === "Inbox" && waiting > 0 && h("span.count", {}, waiting),
    );
  const tool = (symbol, label, work) =>
    button(h("span", {}, label), work, { key: symbol, symbol, kind: "quiet", "aria-label": label });
  document.title = `${waiting ? `(${waiting}) ` : ""}${section} · Switchboard`;
  render(
    app,
    button("Skip to content", () => main().focus(), { kind: "skip" }),
    h(
      "header.side",
      {},
      h(
        "a.brand",
        { href: link("/") },
        h("img", { src: "/static/icon.svg", alt: "", width: 26, height: 26 }),
        "Switchboard",
      ),
      h("nav", {}, Object.entries(SECTIONS).map(item)),
      h(
        "div.tools",
        {},
        canNotify &&
          tool("bell", notifying() ? "Mute notifications" : "Notify me", () =>
            toggleNotifications().then(drawFrame),
          ),
        tool("theme", "Switch theme", toggleTheme),
      ),
    ),
    h(
      "div.body",
      {},
      !online && h("div.offline", {}, notice("running", "Connection lost. Reconnecting…")),
      h("main", { tabindex: -1, fill() {} }),
    ),
  );
}

function navigate() {
  if (location.hash.startsWith("#token=")) {
    localStorage.setItem("token", location.hash.slice("#token=".length).replace(/[^!-~]/g, ""));
    history.replaceState(null, "", link("/")); // keeps the token out of the browser's history
    if (leave) return location.reload();
  }
  leave?.abort();
  const { signal } = (leave = new AbortController());
  const [name, view] = PAGES.get(address().page) ?? NOT_FOUND;
  section = name;
  drawFrame();
  if (!localStorage.getItem("token")) return;
  const redraw = () => signal.aborted || render(main(), draw());
  const draw = view(address(), redraw, signal);
  main().replaceChildren();
  main().focus();
  scrollTo(0, 0);
  redraw();
}

root.dataset.theme = localStorage.getItem("theme") ?? "";
addEventListener("hashchange", navigate);
addEventListener("signedout", () => {
  localStorage.removeItem("token");
  navigate();
});
navigate();
if (localStorage.getItem("token")) {
  inbox = fresh(() => get("/inbox"), drawFrame);
  onNews((news) => {
    if (!("online" in news)) return;
    online = news.online;
    drawFrame();
  });
  startFeed();
  startNotifications();
}
