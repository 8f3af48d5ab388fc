// Numbers, times and values in words.

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number | null} cost */
export function dollars(cost) {
  if (cost === null) return "Unknown";
  const digits = cost < 0.01 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: cost < 1 ? 3 : 2 };
  return cost.toLocaleString("en", { style: "currency", currency: "USD", ...digits });
}

/** With as many decimals as it takes not to read as all, or as none. */
export function percent(share) {
  if (share === null) return "–";
  const distance = 100 * Math.min(share, 1 - share);
  const decimals = distance > 0 ? Math.max(0, -Math.floor(Math.log10(distance))) : 0;
  return `${(100 * share).toFixed(decimals)}%`;
}

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
export const oneLine = (value) => (typeof value === "string" ? value : JSON.stringify(value)).slice(0, 300);
export const now = () => Date.now() / 1000;

export function bytes(size) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  return power ? `${(size / 1000 ** power).toFixed(1)} ${" kMG"[power]}B` : count(size, "byte");
}

export function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds < 0.9995) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

/**
 * A step that is to run again still carries its last attempt's start.
 * @param {Step} step
 */
export function took({ status, started, ended, cached, inherited }) {
  if (cached || inherited) return cached ? "cached" : "inherited";
  if (!started || ["pending", "waiting", "skipped"].includes(status)) return "";
  return duration((ended ?? now()) - started);
}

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
