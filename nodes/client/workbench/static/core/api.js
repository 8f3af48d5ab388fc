// The public HTTP API. The token travels in a header and never in a cookie, so no other page can use it.

import { parseJson } from "./json.js";

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status; // 0 when the server was not reached
  }

  /** Whether the call may have taken effect, and may work if it is sent again. */
  get isOutage() {
    return this.status === 0 || this.status === 503;
  }
}

/** @returns {never} */
function unreachable() {
  throw new ApiError("Switchboard does not answer. Start it with `switchboard up`.", 0);
}

/** @returns {Promise<Response>} */
async function send(url, { headers = {}, token = localStorage.getItem("token"), ...options } = {}) {
  const signed = { ...headers, Authorization: `Bearer ${token}` };
  const response = await fetch(url, { ...options, headers: signed, cache: "no-store" }).catch(unreachable);
  if (response.ok) return response;
  if (response.status === 401 && token === localStorage.getItem("token"))
    dispatchEvent(new Event("signedout"));
  const problem = await response.json().catch(() => ({}));
  throw new ApiError(problem.detail ?? `The server answered ${response.status}.`, response.status);
}

async function call(method, url, body, headers = {}) {
  const json = body && { "Content-Type": "application/json" };
  const options = { method, headers: { ...headers, ...json }, body: body && JSON.stringify(body) };
  return parseJson(await (await send(url, options)).text().catch(unreachable));
}

export const withQuery = (path, query = {}) => {
  const text = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return text ? `${path}?${text}` : path;
};

/** Each `{name}` in a route is filled from `values`, and the others make the query. */
function urlOf(route, values = {}) {
  const path = route.replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(values[name]));
  const rest = Object.entries(values).filter(([name]) => !route.includes(`{${name}}`));
  return withQuery(path, Object.fromEntries(rest));
}

/** @type {<P extends Route<"get">>(route: P, values?: object) => Promise<Reply<"get", P>>} */
export const get = (route, values) => call("GET", urlOf(route, values));

/**
 * A question with a body. It changes nothing.
 * @type {<P extends Route<"post">>(route: P, values: object, body: Sent<"post", P>) => Promise<Reply<"post", P>>}
 */
export const consult = (route, values, body) => call("POST", urlOf(route, values), body);

/**
 * Acts, once. A call keeps its idempotency key until it has been answered, also through a reload.
 * @type {<M extends Method, P extends Route<M>>(method: M, route: P, values?: object, body?: Sent<M, P>) =>
 *   Promise<Reply<M, P>>}
 */
export const change = async (method, route, values, body) => {
  const url = urlOf(route, values);
  const hash = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(JSON.stringify([url, body])));
  const name = `unanswered ${new Uint32Array(hash).join("-")}`;
  const key = sessionStorage.getItem(name) ?? crypto.randomUUID();
  sessionStorage.setItem(name, key);
  try {
    const reply = await call(method.toUpperCase(), url, body, { "Idempotency-Key": key });
    sessionStorage.removeItem(name);
    return reply;
  } catch (error) {
    if (!error.isOutage) sessionStorage.removeItem(name);
    throw error;
  }
};

/** @param {Sent<"post", "/api/runs">} body */
export const startRun = (body) => change("post", "/api/runs", {}, body);
export const tryToken = (token) => send("/api/runs?limit=1", { token });

/** @type {(file: File) => Promise<Api["Attachment"]>} */
export const upload = async (file) => {
  const options = { method: "POST", headers: { "Content-Type": "application/octet-stream" }, body: file };
  return (await send(withQuery("/api/files", { name: file.name }), options)).json();
};

/** @param {Route<"get">} route */
export const getBlob = async (route, values) => (await send(urlOf(route, values))).blob().catch(unreachable);

/** @param {Route<"get">} route */
export async function download(route, values, name) {
  const href = URL.createObjectURL(await getBlob(route, values));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * Yields `{id, data}` for each server-sent event after `lastId`. EventSource cannot send the token.
 * @param {Route<"get">} route
 * @param {object} values
 * @param {{lastId?: unknown, signal?: AbortSignal, onOpen?: () => void}} options
 * @returns {AsyncGenerator<{id: unknown, data: any}>}
 */
export async function* events(route, values, { lastId, signal, onOpen }) {
  const options = { signal, headers: lastId ? { "Last-Event-ID": lastId } : {} };
  const { body } = await send(urlOf(route, values), options);
  if (!body) return;
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  onOpen?.();
  let [rest, id, data] = ["", lastId, ""];
  for (let chunk; !(chunk = await reader.read()).done;) {
    const lines = chunk.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("id:")) id = line.slice(3).trim();
      else if (line.startsWith("data:")) data += line.slice(5);
      else if (data && !line.trim()) {
        yield { id, data: JSON.parse(data) };
        data = "";
      }
    }
  }
}
