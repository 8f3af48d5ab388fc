// A browser notification when a run waits or ends.

import { address, go, runLink } from "./address.js";
import { get } from "./api.js";
import { onNews } from "./feed.js";

export const canNotify = "Notification" in window;
export const notifying = () =>
  canNotify && Notification.permission === "granted" && !localStorage.getItem("muted");

export async function toggleNotifications() {
  if (notifying()) return localStorage.setItem("muted", "yes");
  localStorage.removeItem("muted");
  if ((await Notification.requestPermission()) !== "granted") {
    throw new Error("The browser blocks notifications from this page. Allow them in its site settings.");
  }
}

export function startNotifications() {
  const pending = new Set(); // forty steps that wait at once are one piece of news
  onNews(async ({ event }) => {
    if (!["waiting", "finished"].includes(event?.status) || !notifying()) return;
    const tag = `${event.run} ${event.status}`; // the browser shows one per tag, however many tabs ask
    if (pending.has(tag) || (document.hasFocus() && address().id === event.run)) return;
    pending.add(tag);
    const run = await get("/api/runs/{run}", { run: event.run }).catch(() => null);
    pending.delete(tag);
    if (!run || run.preview) return;
    const title = event.status === "waiting" ? "A run is waiting for you" : `Run ${run.status}`;
    new Notification(title, { body: run.title, tag }).onclick = () => {
      focus();
      go(runLink(run.id));
    };
  });
}
