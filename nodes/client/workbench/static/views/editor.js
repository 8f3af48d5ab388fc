// Edits a pipeline: a file (`file`), a run's plan (`from`), a failed run's (`retry`), or a new one.
// What is shown, checked, saved and run is the draft if there is one, and otherwise the original.
// A run's steps were written for its workspace and attachments, so they keep those.

import { address, go, remember, runLink } from "../core/address.js";
import { change, consult, get, startRun } from "../core/api.js";
import { h } from "../core/dom.js";
import { asText, count, oneLine } from "../core/format.js";
import { Resource } from "../core/resource.js";
import { bound, kept, state } from "../core/state.js";
import {
  act,
  button,
  empty,
  facts,
  field,
  linkButton,
  loading,
  notice,
  pageHead,
  select,
  toast,
} from "../parts/controls.js";
import { editor, goToLine } from "../parts/editor.js";
import { fileList } from "../parts/files.js";
import { adviceView, MODES, planPreview } from "../parts/plan.js";

const STARTER = `name: hello
steps:
  - id: greet
    run: echo hello
  - id: shout
    run: echo {{step:greet.output}} | tr a-z A-Z
`;
const LOOK_MS = 3000; // a file changes without an event

/** @typedef {{path: string, source: string, version: string | null}} Text */
/** @typedef {Text & {name: string, origin?: Run}} Original `name` is what its draft is kept under. */

/** @type {(file: Text, name?: string) => Original} */
const original = (file, name = `draft of ${file.path}`) => ({
  ...file,
  name,
  source: file.source.replace(/\r\n?/g, "\n"),
});

/** A retried run opens its own file, where the project has it, so that the fix can be saved there. */
async function locate({ file, from, retry }) {
  const origin = from || retry ? await get("/api/runs/{run}", { run: retry || from }) : undefined;
  const files = retry && !file ? await get("/api/pipelines/files") : [];
  return { origin, path: file || files.find(({ path }) => path === origin?.project_file)?.path };
}

/** @returns {Promise<Original>} */
async function open({ origin, path }) {
  if (path) return { ...original(await get("/api/pipelines/file", { path })), origin };
  const run = origin?.id;
  const { source } = run ? await get("/api/runs/{run}/pipeline", { run }) : { source: STARTER };
  return { ...original({ path: "", source, version: null }, `draft for ${run ?? "a new file"}`), origin };
}

/** @type {(origin: Run | undefined, steps: Step[] | undefined) => unknown} */
function unasked(origin, steps = []) {
  const ids = new Set(steps.map(({ id }) => id));
  const risky = (origin?.steps ?? []).filter(
    ({ id, author, risk }) => author === "model" && risk !== "read" && ids.has(id),
  );
  const named = risky.map(({ id, error }) => (error ? `${id} (${oneLine(error)})` : id));
  const text = "From here, these steps of the model's count as yours, and run without approval: ";
  return named.length > 0 && notice("waiting", text, named.join(", "));
}

/** @param {Run | undefined} origin */
const surroundings = (origin) =>
  h(
    "section.card",
    {},
    facts("background", { Workspace: origin?.workspace ?? "The project folder" }),
    origin && fileList({ run: origin.id, value: origin.attachments }),
  );

/** @type {View} */
export function editorView(_, signal) {
  const form = state({ mode: "", isResumed: false });
  const typed = state({}); // parameters
  const isRetry = Boolean(address().query.retry);
  let located; // once, since that lists every file
  const load = async () => open((located ??= await locate(/** @type {any} */ (address().query))));
  const opened = new Resource(load, signal, {
    every: address().query.from && !address().query.file ? 0 : LOOK_MS,
    concerns: () => false,
  }).for();

  /** The last graph and parameters stay while the text is not valid. */
  let [checked, declared] = [/** @type {Api["Checked"] | null} */ (null), {}];
  async function check(body) {
    const reply = await consult("/api/pipelines/review", {}, body);
    [checked, declared] = [reply.checked ?? checked, reply.params ?? declared];
    return reply;
  }
  const review = new Resource(check, signal, { rest: 250, concerns: () => false });
  const inForm = (values) =>
    Object.fromEntries(Object.entries(values).filter(([name, value]) => value !== "" && name in declared));

  /**
   * A draft of an older version of the file is set aside, unless it is being worked on.
   * @param {Original} file
   */
  function texts(file) {
    /** @type {Text | null} */
    const draft = kept.read(file.name);
    const isStale = draft !== null && draft.version !== file.version;
    const isAside = isStale && !form.isResumed;
    return { draft, isStale, isAside, shown: (!isAside && draft) || file };
  }

  /** @type {(file: Original, changes: Partial<Text>) => void} */
  function edit(file, changes) {
    const { path, source, version } = { ...texts(file).shown, ...changes };
    form.isResumed = true;
    kept.write(file.name, path === file.path && source === file.source ? null : { path, source, version });
  }

  /** @param {Original} file */
  async function save(file) {
    const { path, source, version } = texts(file).shown;
    // Under another name this is a new file, which may not replace one.
    const saved = await change(
      "put",
      "/api/pipelines/file",
      {},
      { path, source, version: path === file.path ? version : null },
    );
    if (signal.aborted) return;
    const latest = texts(file).shown.source;
    kept.write(file.name, null);
    located = { origin: file.origin, path: saved.path };
    opened.set({ ...original(saved), origin: file.origin });
    edit(original(saved), { source: latest });
    remember({ file: saved.path });
    toast(`Saved ${saved.path}.`);
  }

  /** @param {Original} file */
  async function run(file) {
    const { path, source } = texts(file).shown;
    const body = { source, file: path, params: inForm(typed), mode: /** @type {any} */ (form.mode || null) };
    const { origin } = file;
    const { id } = await (isRetry
      ? change("post", "/api/runs/{run}/retry", { run: origin?.id }, { ...body, seq: origin?.seq })
      : startRun({
          ...body,
          workspace: origin?.workspace,
          attachments: /** @type {any} */ (origin?.attachments),
        }));
    // With no file to come back to, "Edit and retry" would otherwise lose the text's comments.
    if (!file.path) kept.write(`draft for ${id}`, { path, source, version: null });
    go(runLink(id));
  }

  addEventListener(
    "keydown",
    (event) => {
      const target =
        (event.ctrlKey || event.metaKey) &&
        document.getElementById({ s: "save", Enter: "run" }[event.key] ?? "");
      if (!target) return;
      event.preventDefault();
      target.click();
    },
    { signal },
  );

  /** An empty field shows the value that then holds: the retried run's, or the file's default. */
  function parameters(earlier) {
    const row = ([name, preset]) =>
      field(
        name,
        h("input", {
          ...bound(typed, name),
          key: name,
          placeholder: preset === null ? "required" : asText(preset),
        }),
      );
    const rows = Object.entries({ ...declared, ...inForm(earlier) });
    return rows.length > 0 && h("section.card", {}, h("h2", {}, "Parameters"), rows.map(row));
  }

  function verdict() {
    const { value, error } = review;
    if (error) return notice("failed", error.message);
    if (!value) return notice("running", "Checking…");
    if (!value.problem) return notice("succeeded", `Valid: ${count(value.checked?.steps.length, "step")}.`);
    const { detail, line } = value.problem;
    return notice("failed", detail, " ", line && linkButton(`Go to line ${line}`, () => goToLine(line)));
  }

  /** @param {Original} file */
  function conflict(file) {
    const { isStale, isAside } = texts(file);
    if (!isStale) return null;
    const discard = button("Discard the draft", () => kept.write(file.name, null));
    const resume = button("Open the draft", () => (form.isResumed = true));
    const text = isAside
      ? "This is the file as it is now. You also have a draft of an earlier version: open or discard it to edit."
      : `${file.path} has changed since you began this draft. Save it under another name, or discard it.`;
    return notice("waiting", text, h("div.actions", {}, isAside && resume, discard));
  }

  /** @param {Original} file */
  function source(file) {
    const { shown, isStale, isAside } = texts(file); // an edit or a save would replace a draft that is aside
    const name = {
      value: shown.path,
      readonly: isAside,
      required: true,
      "aria-label": "File name",
      placeholder: "File name, such as check.yaml",
      spellcheck: "false",
      oninput: (event) => edit(file, { path: event.target.value }),
    };
    return h(
      "section.card.flush",
      {},
      h(
        "form.inline.bar",
        { onsubmit: act(() => save(file)) },
        h("input", name),
        shown !== file &&
          !isStale &&
          button("Discard edits", () => kept.write(file.name, null), { kind: "quiet" }),
        h("button.button", { id: "save", title: "Ctrl+S", disabled: isAside }, "Save"),
      ),
      editor({
        source: shown.source,
        isLocked: isAside,
        badLine: review.value?.problem?.line,
        change: (source) => edit(file, { source }),
      }),
      verdict(),
    );
  }

  return () => {
    const file = opened.value;
    if (!file) return h("div.page", {}, loading(opened.error));
    const { shown } = texts(file);
    const earlier = (isRetry && file.origin?.params) || {};
    review.for({
      source: shown.source,
      file: shown.path,
      folder: shown.path ? "" : file.origin?.workspace,
      params: { ...inForm(earlier), ...inForm(typed) },
    });
    const isSaved = file.path && shown === file && !opened.error;
    const remarks = [
      isSaved ? "Saved." : "Not saved yet.",
      isRetry && "Unchanged steps keep their results. An edited step runs again, with all its items.",
    ];
    return h(
      "div.page.wide",
      {},
      pageHead(
        checked?.name || file.path || "New pipeline",
        remarks.filter(Boolean).join(" "),
        select({ ...bound(form, "mode"), "aria-label": "Mode" }, { "": "Mode: as in the file", ...MODES }),
        button(isRetry ? "Retry with these edits" : "Run", () => run(file), {
          id: "run",
          kind: "primary",
          symbol: "play",
          title: "Ctrl+Enter",
        }),
      ),
      opened.error && !opened.error.isOutage && notice("waiting", opened.error.message),
      conflict(file),
      unasked(file.origin, checked?.steps),
      h(
        "div.split",
        {},
        source(file),
        h(
          "div.stack",
          {},
          surroundings(file.origin),
          parameters(earlier),
          h(
            "section.card.flush",
            { class: review.value?.problem && "stale" },
            checked && review.value?.problem && h("p.muted.caption", {}, "The last valid version"),
            checked
              ? [planPreview({ steps: checked.steps }), adviceView(checked.advice)]
              : empty("pipelines", "No graph yet", "It appears when the pipeline is valid."),
          ),
        ),
      ),
    );
  };
}
