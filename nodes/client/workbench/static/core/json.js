// JSON that keeps a number which JavaScript would round. Such a number is written back as it came.

const LONG_NUMBER = /(?:^|[[:,])\s*-?\d{16}/;

const exactly = (_, value, { source }) =>
  typeof value === "number" && String(value) !== source ? JSON.rawJSON(source) : value;
const ifUnsafe = (key, value, context) =>
  Math.abs(value) > Number.MAX_SAFE_INTEGER ? exactly(key, value, context) : value;

/** For the server's replies. A reviver is slow, so only a text that needs one gets it. */
export const parseJson = (text) => (LONG_NUMBER.test(text) ? JSON.parse(text, ifUnsafe) : JSON.parse(text));

/** For what a person typed into the field `name`. Every number keeps its spelling. */
export function parseTyped(name, text) {
  try {
    return JSON.parse(text, exactly);
  } catch {
    throw new Error(`${name} must be written as JSON.`);
  }
}

export const isRecord = (value) =>
  Boolean(value) && typeof value === "object" && !Array.isArray(value) && !JSON.isRawJSON(value);
