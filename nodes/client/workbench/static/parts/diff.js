// A change to any number of files, from a unified diff. Words around the files' hunks are shown as they are.

import { component, h } from "../core/dom.js";
import { count, visible } from "../core/format.js";
import { state } from "../core/state.js";
import { linkButton } from "./controls.js";

const LINES = 500;
const FILES = 50;
const KINDS = { "+": "added", "-": "removed", "@": "hunk", "\\": "hunk" };
const HUNK = /^@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@/;

/** @typedef {{name: string, change: string, lines: string[]}} Part A file, or words if it has no name. */

function header(before, after) {
  const [old, now] = [before, after].map((line) => line.slice(4).replace(/^[ab]\//, ""));
  if (old === "/dev/null") return { name: now, change: "new" };
  if (now === "/dev/null") return { name: old, change: "deleted" };
  return { name: old === now ? now : `${old} → ${now}`, change: "" };
}

/** A hunk's own counts say where it ends, so a removed line that starts with "--" is never a header. */
function parts(diff) {
  // Where line ends differ, the server spells CR out for a terminal.
  const lines = diff.replaceAll("␍\n", "\r\n").replace(/\n$/, "").split("\n");
  /** @type {Part[]} */
  const found = [];
  let [old, now] = [0, 0];
  for (let at = 0; at < lines.length; at += 1) {
    const line = lines[at];
    const hunk = line.match(HUNK);
    if (!/^[-+ \\]/.test(line)) [old, now] = [0, 0]; // words, where a hunk was cut short
    if (old > 0 || now > 0) {
      if (!"+\\".includes(line[0])) old -= 1;
      if (!"-\\".includes(line[0])) now -= 1;
    } else if (line.startsWith("--- ") && lines[at + 1]?.startsWith("+++ ")) {
      found.push({ ...header(line, lines[(at += 1)]), lines: [] });
      continue;
    } else if (hunk && found.length) {
      [old, now] = [Number(hunk[1] ?? 1), Number(hunk[2] ?? 1)];
    } else if (!found.length || (found.at(-1)?.name && !line.startsWith("\\"))) {
      found.push({ name: "", change: "", lines: [] });
    }
    found.at(-1)?.lines.push(line);
  }
  return found;
}

const part = component("section.diff-file", (/** @type {Part} */ _) => {
  const shown = state({ lines: LINES });
  return ({ name, change, lines }) => {
    const text = lines.filter((line) => !"@\\".includes(line[0]));
    const withCrlf = text.filter((line) => line.endsWith("\r")).length;
    const endsDiffer = withCrlf > 0 && withCrlf < text.length;
    const row = (line) => {
      const end = line.endsWith("\r") ? "CRLF" : "LF";
      const isChanged = "+-".includes(line[0]);
      const mark = endsDiffer && isChanged && h("span.line-end", {}, end);
      return h("span", { class: KINDS[line[0]] }, visible(line.replace(/\r$/, "")), mark, "\n");
    };
    const tally = (sign, kind) => {
      const total = lines.filter((line) => line[0] === sign).length;
      return total > 0 && h("span.tally", { class: kind }, sign, total);
    };
    const notes = [change, endsDiffer ? "line ends differ" : withCrlf > 0 && "CRLF"].filter(Boolean);
    const rest = lines.length - shown.lines;
    return [
      name &&
        h(
          "header",
          {},
          h("h3", {}, visible(name)),
          notes.map((note) => h("span.badge", {}, note)),
          tally("+", "succeeded"),
          tally("-", "failed"),
        ),
      lines.length > 0 && h("pre.diff", { tabindex: 0 }, lines.slice(0, shown.lines).map(row)),
      rest > 0 && linkButton(`Show ${count(rest, "more line")}`, () => (shown.lines = Infinity)),
    ];
  };
});

export const diffView = component("div.diffs", (/** @type {{diff: string}} */ _) => {
  const shown = state({ files: FILES });
  let source, found;
  return ({ diff }) => {
    if (diff !== source) [source, found] = [diff, parts(diff)];
    const isAllFiles = found.every(({ name }) => name); // words may stand for any number of them
    const rest = found.length - shown.files;
    return [
      isAllFiles && found.length > 1 && h("p.muted", {}, count(found.length, "file")),
      found.slice(0, shown.files).map((each) => part({ ...each, key: each.name })),
      rest > 0 && linkButton(`Show the other ${rest}`, () => (shown.files = Infinity)),
    ];
  };
});
