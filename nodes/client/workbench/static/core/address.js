// The page's address says what is shown, so a reload or a copied link comes back to it.

import { withQuery } from "./api.js";

export const link = (path, query) => `#${withQuery(path, query)}`;
export const runLink = (id, query) => link(`/runs/${id}`, query);

export function address() {
  const [path, query] = location.hash.slice(1).split(/\?(.*)/);
  const [, page = "", id = ""] = path.split("/");
  return { path, page, id, query: Object.fromEntries(new URLSearchParams(query)) };
}

export function go(target) {
  location.hash = target;
}

/** Notes a view's state in the address, without leaving the view. */
export function remember(changes) {
  const { path, query } = address();
  history.replaceState(null, "", link(path, { ...query, ...changes }));
}
