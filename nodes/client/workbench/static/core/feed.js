// News of every run. A browser allows six connections to a host, so one tab listens and tells the others.

import { events } from "./api.js";
import { sleep } from "./pace.js";

const tabs = new BroadcastChannel("switchboard");
const news = new EventTarget();
const hear = (detail) => news.dispatchEvent(new CustomEvent("news", { detail }));
tabs.onmessage = (message) => hear(message.data);

/** Calls `listener` with `{event}` for a run's event, and with `{online}` when the connection changes. */
export function onNews(listener, signal) {
  news.addEventListener("news", (event) => listener(/** @type {CustomEvent} */ (event).detail), { signal });
}

export function startFeed() {
  const tell = (detail) => {
    hear(detail);
    tabs.postMessage(detail);
  };
  navigator.locks.request("feed", async () => {
    for (let lastId, pause; ; await sleep((pause = Math.min(2 * (pause ?? 200), 3000)))) {
      const onOpen = () => {
        pause = null;
        tell({ online: true });
      };
      try {
        for await (const { id, data } of events("/api/events", {}, { lastId, onOpen })) {
          lastId = id;
          const { workflow_id: run, status } = data;
          tell({ event: { run, status } });
        }
      } catch (error) {
        if (error.status === 401) return;
      }
      tell({ online: false });
    }
  });
}
