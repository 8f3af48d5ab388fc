// The files in a run's values. A picture is shown, and any file can be downloaded.

import { download, getBlob } from "../core/api.js";
import { component, h } from "../core/dom.js";
import { bytes, count, visible } from "../core/format.js";
import { Resource } from "../core/resource.js";
import { state } from "../core/state.js";
import { button, linkButton } from "./controls.js";

const ROUTE = "/api/runs/{run}/files/{sha256}";
const PAGE = 12;

/** @typedef {{$file: string, name: string, type: string, size: number}} Reference */

export const isFile = (value) => typeof value?.$file === "string" && typeof value.name === "string";

/** @returns {Reference[]} */
function filesIn(value) {
  if (isFile(value)) return [value];
  return value && typeof value === "object" ? Object.values(value).flatMap(filesIn) : [];
}

const tile = component(
  "figure.file",
  (/** @type {{run: string, file: Reference}} */ { run, file }, { signal }) => {
    const place = { run, sha256: file.$file, name: file.name };
    /** A reference's type is only a claim. The server's is that of the content. */
    async function load() {
      const content = await getBlob(ROUTE, place);
      const url = content.type.startsWith("image/") ? URL.createObjectURL(content) : "";
      signal.addEventListener("abort", () => URL.revokeObjectURL(url));
      return url;
    }
    const picture = new Resource(load, signal, { concerns: () => false });
    if (String(file.type).startsWith("image/")) picture.for();
    const label = [
      h("span.subject", {}, visible(file.name) || "File"),
      h("small.muted", {}, bytes(file.size)),
    ];
    return () => [
      picture.value && h("img", { src: picture.value, alt: file.name }),
      button(label, () => download(ROUTE, place, file.name), { key: "save", symbol: "download" }),
    ];
  },
);

export const fileList = component("div.files", (/** @type {{run: string, value: unknown}} */ _) => {
  const shown = state({ files: PAGE });
  return ({ run, value }) => {
    const files = [...new Map(filesIn(value).map((file) => [`${file.$file} ${file.name}`, file]))];
    const rest = files.length - shown.files;
    return [
      files.slice(0, shown.files).map(([key, file]) => tile({ key, run, file })),
      rest > 0 && linkButton(`Show more (${count(rest, "file")} left)`, () => (shown.files += PAGE)),
    ];
  };
});
