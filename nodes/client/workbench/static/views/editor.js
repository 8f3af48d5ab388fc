// Edits a pipeline: a file (`file`), a run's plan (`from`), a failed run's (`retry`), or a new one.

import { go, link, remember, runLink } from "../core/address.js";
import { call, get, post, runPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { onNews } from "../core/feed.js";
import { asText, count } from "../core/format.js";
import { debounce } from "../core/pace.js";
import { act, button, empty, field, loading, notice, pageHead, select, toast } from "../parts/controls.js";
import { editor } from "../parts/editor.js";
import { adviceView, MODES, planPreview } from "../parts/plan.js";

const STARTER = `name: hello
steps:
  - id: greet
    run: echo hello
  - id: shout
    run: echo {{step:greet.output}} | tr a-z A-Z
`;

/** A draft is kept under the address that opens it. */
const draftKey = (target = location.hash) => `draft ${target}`;

async function open({ file, from, retry }) {
  if (retry && !file) {
    // Its own file, where the project has it, so that the fix can be saved there.
    const [run, files] = await Promise.all([get(runPath(retry)), get("/pipelines/files")]);
    file = files.find(({ path }) => path === run.file)?.path;
  }
  if (file) return get("/pipelines/file", { path: file });
  if (from || retry) return { path: "", ...(await get(`${runPath(from || retry)}/pipeline`)) };
  return { path: "", source: STARTER };
}

export function editorView({ query }, redraw, signal) {
  let saved = null; // {path, source, version}, as it was opened or last saved
  let draft = null; // the same with the person's edits, kept through a reload
  let [failure, review, checked, mode] = [null, null, null, ""];
  const params = {};
  const given = () =>
    Object.fromEntries(Object.entries(params).filter(([name, value]) => value && name in review.params));
  const body = () => ({ source: draft.source, file: draft.path, params: review ? given() : {} });

  async function check() {
    const sent = JSON.stringify(body());
    const reply = await post("/pipelines/review", body()).catch((error) => ({
      params: {},
      problem: { detail: error.message },
    }));
    if (sent !== JSON.stringify(body())) return; // a later check is on its way
    [review, checked] = [reply, reply.checked ?? checked];
    redraw();
  }
  const checkSoon = debounce(check, 250);
  onNews(({ online }) => online && draft && check(), signal);

  function change(changes) {
    sessionStorage.setItem(draftKey(), JSON.stringify(Object.assign(draft, changes)));
    checkSoon();
    redraw();
  }

  function start(file, kept) {
    saved = { ...file, source: file.source.replace(/\r\n?/g, "\n") };
    draft = { ...saved, origin: saved.path, ...kept };
    if (!kept) sessionStorage.removeItem(draftKey());
    check();
    redraw();
  }
  open(query).then(
    (file) => signal.aborted || start(file, JSON.parse(sessionStorage.getItem(draftKey()))),
    (error) => {
      failure = error;
      redraw();
    },
  );

  async function save() {
    // Under another name this is a new file, which may not replace one.
    const version = draft.path === draft.origin ? draft.version : null;
    const file = await call("PUT", "/pipelines/file", { path: draft.path, source: draft.source, version });
    if (signal.aborted) return;
    sessionStorage.removeItem(draftKey());
    remember({ file: file.path, from: "" });
    query = { ...query, file: file.path };
    start(file, { source: draft.source });
    toast(`Saved ${file.path}.`);
  }

  async function run() {
    const started = await post(query.retry ? `${runPath(query.retry)}/retry` : "/runs", {
      ...body(),
      mode: mode || null,
    });
    sessionStorage.setItem(draftKey(link("/editor", { retry: started.id })), JSON.stringify(draft));
    go(runLink(started.id));
  }

  addEventListener(
    "keydown",
    (event) => {
      const target =
        (event.ctrlKey || event.metaKey) && document.getElementById({ s: "save", Enter: "run" }[event.key]);
      if (!target) return;
      event.preventDefault();
      target.click();
    },
    { signal },
  );

  const parameter = ([name, preset]) =>
    field(
      name,
      h("input", {
        key: name,
        placeholder: preset === null ? "required" : asText(preset),
        oninput(event) {
          params[name] = event.target.value;
          checkSoon();
        },
      }),
    );

  function verdict() {
    if (!review) return notice("running", "Checking…");
    return review.problem
      ? notice("failed", review.problem.detail)
      : notice("succeeded", `Valid: ${count(checked.steps.length, "step")}.`);
  }

  return () => {
    if (!draft) return h("div.page", {}, loading(failure));
    const edited = draft.source !== saved.source;
    const state = query.retry
      ? "Steps that succeeded keep their results."
      : saved.path && !edited
        ? "Saved."
        : "Not saved yet.";
    return h(
      "div.page.wide",
      {},
      pageHead(
        checked?.name || saved.path || "New pipeline",
        state,
        select(
          { "aria-label": "Mode", oninput: (event) => (mode = event.target.value) },
          { "": "Mode: as in the file", ...MODES },
        ),
        button(query.retry ? "Retry with these edits" : "Run", run, {
          id: "run",
          kind: "primary",
          symbol: "play",
          title: "Ctrl+Enter",
        }),
      ),
      h(
        "div.split",
        {},
        h(
          "section.card.flush",
          {},
          h(
            "form.inline.bar",
            { onsubmit: act(save) },
            h("input", {
              value: draft.path,
              required: true,
              "aria-label": "File name",
              placeholder: "File name, such as check.yaml",
              spellcheck: "false",
              oninput: (event) => change({ path: event.target.value }),
            }),
            edited && button("Discard edits", async () => start(await open(query)), { kind: "quiet" }),
            h("button.button", { id: "save", title: "Ctrl+S" }, "Save"),
          ),
          editor({
            source: draft.source,
            badLine: review?.problem?.line,
            change: (source) => change({ source }),
          }),
          verdict(),
        ),
        h(
          "div.stack",
          {},
          h(
            "section.card.flush",
            { class: review?.problem && "stale" },
            checked
              ? [planPreview({ steps: checked.steps }), adviceView(checked.advice)]
              : empty("pipelines", "No graph yet", "It appears when the pipeline is valid."),
          ),
          Object.keys(review?.params ?? {}).length > 0 &&
            h("section.card", {}, h("h2", {}, "Parameters"), Object.entries(review.params).map(parameter)),
        ),
      ),
    );
  };
}
