// Edits a pipeline: a file (`file`), a run's plan (`from`), a failed run's (`retry`), or a new one.
// What is shown, checked, saved and run is the draft if there is one, and otherwise the original.

import { address, go, remember, runLink } from "../core/address.js";
import { change, consult, get, startRun } from "../core/api.js";
import { h } from "../core/dom.js";
import { asText, count } from "../core/format.js";
import { Resource } from "../core/resource.js";
import { bound, kept, state } from "../core/state.js";
import {
  act,
  button,
  empty,
  field,
  linkButton,
  loading,
  notice,
  pageHead,
  select,
  toast,
} from "../parts/controls.js";
import { editor, goToLine } from "../parts/editor.js";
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
/** @typedef {Text & {name: string, retried?: Run}} Original `name` is what its draft is kept under. */

/** @type {(file: Text, name?: string) => Original} */
const original = (file, name = `draft of ${file.path}`) => ({
  ...file,
  name,
  source: file.source.replace(/\r\n?/g, "\n"),
});

/** A retried run opens its own file, where the project has it, so that the fix can be saved there. */
async function locate({ file, from, retry }) {
  const retried = retry ? await get("/api/runs/{run}", { run: retry }) : undefined;
  const files = retried && !file ? await get("/api/pipelines/files") : [];
  return {
    retried,
    path: file || files.find(({ path }) => path === retried?.file)?.path,
    run: from || retry,
  };
}

/** @returns {Promise<Original>} */
async function open({ retried, path, run }) {
  if (path) return { ...original(await get("/api/pipelines/file", { path })), retried };
  const { source } = run ? await get("/api/runs/{run}/pipeline", { run }) : { source: STARTER };
  return { ...original({ path: "", source, version: null }, `draft for ${run ?? "a new file"}`), retried };
}

/** @type {View} */
export function editorView(_, signal) {
  const form = state({ mode: "", isResumed: false });
  const typed = state({}); // parameters
  let located; // once, since that lists every file
  const load = async () => open((located ??= await locate(/** @type {any} */ (address().query))));
  const opened = new Resource(load, signal, {
    every: address().query.from ? 0 : LOOK_MS,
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
    located = { retried: file.retried, path: saved.path };
    opened.set({ ...original(saved), retried: file.retried });
    edit(original(saved), { source: latest });
    remember({ file: saved.path, from: "" });
    toast(`Saved ${saved.path}.`);
  }

  /** @param {Original} file */
  async function run(file) {
    const { path, source } = texts(file).shown;
    const body = { source, file: path, params: inForm(typed), mode: /** @type {any} */ (form.mode || null) };
    const { retried } = file;
    const { id } = await (retried
      ? change("post", "/api/runs/{run}/retry", { run: retried.id }, { ...body, seq: retried.seq })
      : startRun(body));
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
      ? "This is the file as it is now. You also have a draft of an earlier version."
      : `${file.path} has changed since you began this draft. Save it under another name, or discard it.`;
    return notice("waiting", text, h("div.actions", {}, isAside && resume, discard));
  }

  /** @param {Original} file */
  function source(file) {
    const { shown, isStale } = texts(file);
    const name = {
      value: shown.path,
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
        h("button.button", { id: "save", title: "Ctrl+S" }, "Save"),
      ),
      editor({
        source: shown.source,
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
    const earlier = file.retried?.params ?? {};
    review.for({ source: shown.source, file: shown.path, params: { ...inForm(earlier), ...inForm(typed) } });
    const isSaved = file.path && shown === file && !opened.error;
    const remarks = [
      isSaved ? "Saved." : "Not saved yet.",
      file.retried && "Steps that succeeded keep their results.",
    ];
    return h(
      "div.page.wide",
      {},
      pageHead(
        checked?.name || file.path || "New pipeline",
        remarks.filter(Boolean).join(" "),
        select({ ...bound(form, "mode"), "aria-label": "Mode" }, { "": "Mode: as in the file", ...MODES }),
        button(file.retried ? "Retry with these edits" : "Run", () => run(file), {
          id: "run",
          kind: "primary",
          symbol: "play",
          title: "Ctrl+Enter",
        }),
      ),
      opened.error && !opened.error.isOutage && notice("waiting", opened.error.message),
      conflict(file),
      h(
        "div.split",
        {},
        source(file),
        h(
          "div.stack",
          {},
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
