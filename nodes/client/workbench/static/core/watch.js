// Follows one run. Its state is always the server's; the events add only what that leaves out:
// each attempt's live output, and the pieces of the answer.

import { events, get, runPath } from "./api.js";
import { onNews } from "./feed.js";
import { sleep, throttle } from "./pace.js";

const PIECES = new Set(["progress", "answer", "log"]);
export const isOpen = (run) => run.status === "running" || run.status === "waiting";

export function watchRun(id, redraw, signal) {
  const live = { run: null, error: null, attempts: new Map(), remark: "", draft: "", seq: 0 };
  const paint = throttle(redraw, 50);
  let listening = null;

  live.reload = throttle(async () => {
    if (signal.aborted) return;
    try {
      Object.assign(live, { run: await get(runPath(id)), error: null });
      listen();
    } catch (error) {
      live.error = error;
      if (!error.status || error.status >= 500) sleep(2000).then(live.reload);
    }
    paint();
  });

  async function listen() {
    if (listening || document.hidden || (!isOpen(live.run) && live.seq >= live.run.seq)) return;
    listening = new AbortController();
    const options = { lastId: live.seq, signal: AbortSignal.any([signal, listening.signal]) };
    try {
      for await (const { data } of events(`${runPath(live.run.id)}/events`, options)) {
        if (data.seq <= live.seq) continue;
        note(live, data);
        if (data.seq > live.run.seq && !PIECES.has(data.status)) live.reload();
        paint();
      }
    } catch {
      await sleep(500); // dropped: the reload below listens again, from the last event seen
    }
    listening = null;
    if (isOpen(live.run) || live.seq !== live.run.seq) live.reload();
  }

  onNews(({ event, online }) => (online || (event && event.run === live.run?.id)) && live.reload(), signal);
  // A hidden tab gives its connection back.
  const onVisibility = () => (document.hidden ? listening?.abort() : live.reload());
  document.addEventListener("visibilitychange", onVisibility, { signal });
  const clock = setInterval(() => live.run && isOpen(live.run) && paint(), 1000);
  signal.addEventListener("abort", () => clearInterval(clock));
  live.reload();
  return live;
}

function note(live, event) {
  const attempts = live.attempts.get(event.step_id) ?? [];
  const last = attempts.at(-1);
  live.seq = event.seq;
  live.remark = event.status === "log" ? event.message : "";
  if (event.status === "answer") live.draft = (event.data.restart ? "" : live.draft) + (event.output ?? "");
  else if (event.status === "reopened") live.draft = "";
  else if (event.status === "started") live.attempts.set(event.step_id, [...attempts, { output: "" }]);
  else if (last && event.status === "progress") last.output += event.output ?? "";
  else if (last && event.status === "failed") last.error ??= event.message;
}
