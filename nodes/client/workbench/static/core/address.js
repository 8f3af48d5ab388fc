// The page's address says what is shown, so a reload or a copied link comes back to it.

import { withQuery } from "./api.js";
import { redraw } from "./state.js";

export const link = (path, query) => `#${withQuery(path, query)}`;
export const runLink = (id, query) => link(`/runs/${id}`, query);
export const chatLink = (id) => link(`/chat/${id}`);

/** @returns {Address} */
export function address() {
  const [path, query] = location.hash.slice(1).split(/\?(.*)/);
  const [, page = "", id = ""] = path.split("/");
  return { path, page, id, query: Object.fromEntries(new URLSearchParams(query)) };
}

export function go(target) {
  location.hash = target;
}

/** Changes the address without leaving the view, which reads its tab, step or filter from there. */
export function remember(changes, path = address().path) {
  history.replaceState(history.state, "", link(path, { ...address().query, ...changes }));
  redraw();
}
