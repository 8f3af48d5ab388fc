// Keeps repeated work from piling up.

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Runs `work` at once, never twice at a time, and once more after the last call. Slow work rests longer. */
export function throttle(work, rest = 120) {
  let [busy, again] = [false, false];
  return async () => {
    again = true;
    if (busy) return;
    busy = true;
    try {
      while (again) {
        again = false;
        const start = performance.now();
        await work();
        await sleep(Math.min(Math.max(rest, performance.now() - start), 2000));
      }
    } finally {
      busy = false;
    }
  };
}
