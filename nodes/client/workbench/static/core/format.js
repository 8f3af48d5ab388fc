// Numbers, times and values in words.

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const dollars = (cost) =>
  cost === null
    ? "Unknown"
    : cost.toLocaleString("en", { style: "currency", currency: "USD", maximumFractionDigits: 4 });
export const percent = (part, whole) => (whole ? `${Math.round((100 * part) / whole)}%` : "–");
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
export const now = () => Date.now() / 1000;

export function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds < 0.9995) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

export const elapsed = (start, end) => duration((end ?? now()) - start);

/** A step that is to run again still carries its last attempt's start. */
export const isTimed = (step) =>
  Boolean(step?.started) && !["pending", "waiting", "skipped"].includes(step.status);
export const took = (step) => (isTimed(step) ? elapsed(step.started, step.ended) : "");

export function ago(time) {
  const minutes = Math.floor((now() - time) / 60);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return new Date(time * 1000).toLocaleDateString(undefined, { dateStyle: "medium" });
}

/** Spells out characters that would hide or reorder what a person is about to approve. */
export const visible = (text) =>
  text.replace(
    /\r(?!\n)|[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

/** What a terminal would leave on screen: no colour codes, and only the last state of a redrawn line. */
export const terminal = (text) =>
  text.replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "").replace(/(?<=^|\n)[^\n]*\r(?=[^\r\n])/g, "");
