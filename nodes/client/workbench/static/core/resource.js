// Something that the server knows. It is loaded again after news and after an outage.

import { onNews } from "./feed.js";
import { sleep, throttle } from "./pace.js";
import { redraw } from "./state.js";

const RETRY_MS = 2000;

/** @template Value */
export class Resource {
  /** @type {Value | undefined} */
  value = undefined;
  /** @type {import("./api.js").ApiError | null} */
  error = null;
  #question = {};
  #asked = "";
  #answered = "";
  #changes = 0;

  /**
   * @param {(question: any) => Promise<Value>} load
   * @param {AbortSignal} signal
   * @param {{rest?: number, every?: number, concerns?: (event: {run: string}) => boolean}} options
   *   `rest` is the least time between loads, and `every` polls for what changes without an event.
   */
  constructor(load, signal, { rest = 400, every = 0, concerns = () => true } = {}) {
    this.reload = throttle(async () => {
      if (!signal.aborted && this.#asked) await this.#load(load);
    }, rest);
    onNews(({ online, event }) => (online || (event && concerns(event))) && this.reload(), signal);
    if (!every) return;
    const poll = setInterval(() => document.hidden || this.reload(), every);
    signal.addEventListener("abort", () => clearInterval(poll));
  }

  /** Called while drawing, with all that the value depends on. Another question loads it again. */
  for(question = {}) {
    const asked = JSON.stringify(question);
    if (asked !== this.#asked) {
      [this.#question, this.#asked] = [question, asked];
      this.reload();
    }
    return this;
  }

  /** False while `value` and `error` are those of an earlier question. */
  get isCurrent() {
    return this.#answered === this.#asked;
  }

  /**
   * Takes the value from the reply to a change, so that the page does not show the old one meanwhile.
   * It is loaded again, since later news may have overtaken that reply.
   */
  set(value) {
    [this.value, this.error] = [value, null];
    this.#changes += 1;
    this.reload();
    redraw();
  }

  async #load(load) {
    const [asked, changes] = [this.#asked, this.#changes];
    try {
      const value = await load(this.#question);
      if (changes === this.#changes) [this.value, this.error] = [value, null];
    } catch (error) {
      this.error = error;
      if (error.isOutage) sleep(RETRY_MS).then(this.reload);
    }
    this.#answered = asked;
    redraw();
  }
}
