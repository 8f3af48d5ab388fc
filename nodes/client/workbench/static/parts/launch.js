// A run that a form starts and follows in place: a preview, or the trial of an action.

import { startRun } from "../core/api.js";
import { redraw } from "../core/state.js";
import { isOpen, Watch } from "../core/watch.js";

export class Launch {
  /** @type {Watch | null} */
  live = null;
  #end = new AbortController();
  #signal;

  constructor(signal) {
    this.#signal = signal;
  }

  /** @param {Parameters<typeof startRun>[0]} body */
  async start(body) {
    this.#end.abort();
    [this.#end, this.live] = [new AbortController(), null];
    const signal = AbortSignal.any([this.#signal, this.#end.signal]);
    const { id } = await startRun(body);
    if (!signal.aborted) this.live = new Watch(id, signal);
    redraw();
  }

  get isUnderWay() {
    return this.live !== null && (!this.live.run || isOpen(this.live.run));
  }
}
