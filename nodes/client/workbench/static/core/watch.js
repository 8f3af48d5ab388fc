// Follows one run. Its state is always the server's; the events add only what that leaves out:
// each attempt's live output, and the pieces of the answer.

import { change, events, get } from "./api.js";
import { sleep, throttle } from "./pace.js";
import { Resource } from "./resource.js";
import { redraw } from "./state.js";

const PIECES = new Set(["progress", "answer", "log"]);
export const isOpen = (run) => run.status === "running" || run.status === "waiting";

export class Watch {
  /** @type {Map<string, {output: string, error?: string}[]>} */
  attempts = new Map();
  remark = "";
  #draft = "";
  #seq = 0;
  /** @type {AbortController | null} */
  #listening = null;
  #paint = throttle(redraw, 50);
  #signal;
  #view;

  constructor(id, signal) {
    const load = async () => {
      const run = await get("/api/runs/{run}", { run: id });
      this.#listen(run);
      return run;
    };
    this.#signal = signal;
    this.#view = new Resource(load, signal, { rest: 120, concerns: ({ run }) => run === this.run?.id }).for();
    this.reload = this.#view.reload;
    // A hidden tab gives its connection back.
    const onVisibility = () => (document.hidden ? this.#listening?.abort() : this.reload());
    document.addEventListener("visibilitychange", onVisibility, { signal });
    const clock = setInterval(() => this.run?.status === "running" && this.#paint(), 1000);
    signal.addEventListener("abort", () => clearInterval(clock));
  }

  get run() {
    return this.#view.value;
  }

  get error() {
    return this.#view.error;
  }

  /** As far as it has been written. Null if there is none. */
  get answer() {
    const { run } = this;
    if (!run || !isOpen(run)) return run?.answer ?? null;
    return (this.#seq >= run.seq ? this.#draft : run.draft) || null;
  }

  cancel = async () => this.#view.set(await change("post", "/api/runs/{run}/cancel", { run: this.run?.id }));

  /** @param {Api["RetryBody"]} body */
  retry = async (body = {}) => {
    const seen = { ...body, seq: this.run?.seq };
    this.#view.set(await change("post", "/api/runs/{run}/retry", { run: this.run?.id }, seen));
  };

  /** @param {Run} run */
  async #listen(run) {
    if (this.#listening || document.hidden || (!isOpen(run) && this.#seq >= run.seq)) return;
    this.#listening = new AbortController();
    const options = { lastId: this.#seq, signal: AbortSignal.any([this.#signal, this.#listening.signal]) };
    try {
      for await (const { data } of events("/api/runs/{run}/events", { run: run.id }, options)) {
        if (data.seq <= this.#seq) continue;
        this.#note(data);
        if (data.seq > (this.run ?? run).seq && !PIECES.has(data.status)) this.reload();
        this.#paint();
      }
    } catch {
      await sleep(500); // dropped: the reload below listens again, from the last event seen
    }
    this.#listening = null;
    const latest = this.run ?? run;
    if (isOpen(latest) || this.#seq !== latest.seq) this.reload();
  }

  #note(event) {
    const attempts = this.attempts.get(event.step_id) ?? [];
    const last = attempts.at(-1);
    this.#seq = event.seq;
    this.remark = event.status === "log" ? event.message : "";
    if (event.status === "answer")
      this.#draft = (event.data.restart ? "" : this.#draft) + (event.output ?? "");
    else if (event.status === "reopened") this.#draft = "";
    else if (event.status === "started") this.attempts.set(event.step_id, [...attempts, { output: "" }]);
    else if (last && event.status === "progress") last.output += event.output ?? "";
    else if (last && event.status === "failed") last.error ??= event.message;
  }
}
