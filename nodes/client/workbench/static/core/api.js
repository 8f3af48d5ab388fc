// The public HTTP API. The token travels in a header and never in a cookie, so no other page can use it.

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status; // 0 when the server was not reached
  }
}

async function send(path, { headers, ...options }) {
  headers = { ...headers, Authorization: `Bearer ${localStorage.getItem("token")}` };
  const response = await fetch(`/api${path}`, { ...options, headers, cache: "no-store" }).catch(() => {
    throw new ApiError("Switchboard does not answer. Start it with `switchboard up`.", 0);
  });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("signedout"));
  const problem = await response.json().catch(() => ({}));
  throw new ApiError(problem.detail ?? `The server answered ${response.status}.`, response.status);
}

export async function call(method, path, body) {
  const headers = body && { "Content-Type": "application/json" };
  return (await send(path, { method, headers, body: body && JSON.stringify(body) })).json();
}

export const withQuery = (path, query = {}) => {
  const text = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return text ? `${path}?${text}` : path;
};
export const get = (path, query) => call("GET", withQuery(path, query));
export const post = (path, body = {}) => call("POST", path, body);
export const runPath = (run) => `/runs/${encodeURIComponent(run)}`;
export const stepPath = (run, step) => `${runPath(run)}/steps/${encodeURIComponent(step)}`;

/** Starts a run, and returns it once it has ended or waits. */
export async function settle(body) {
  let run = await post("/runs?wait=30", body);
  while (run.status === "running") run = await get(runPath(run.id), { wait: 30 });
  return run;
}

export async function download(path, name) {
  const href = URL.createObjectURL(await (await send(path, {})).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Yields `{id, data}` for each server-sent event after `lastId`. EventSource cannot send the token. */
export async function* events(path, { lastId, signal, onOpen }) {
  const response = await send(path, { signal, headers: lastId ? { "Last-Event-ID": lastId } : {} });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  onOpen?.();
  let [rest, id, data] = ["", lastId, ""];
  for (let chunk; !(chunk = await reader.read()).done;) {
    const lines = chunk.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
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
