// Shown without a token, or with a wrong one. The address stays, so signing in leads to the page it names.

import { tryToken } from "../core/api.js";
import { h } from "../core/dom.js";
import { takeFocus } from "../core/focus.js";
import { bound, kept, state } from "../core/state.js";
import { act, field, notice, submit } from "../parts/controls.js";

const REFUSED = "That token is not this project's. Use the link that `switchboard up` prints now.";

export const tokenIn = (text) => text.replace(/^.*#token=/s, "").replace(/[^!-~]/g, "");

export function signInView() {
  const form = state({ text: "", problem: kept.read("refused") ? REFUSED : "" });
  kept.write("refused", null);

  async function signIn() {
    const token = tokenIn(form.text);
    try {
      await tryToken(token);
      location.hash = `token=${token}`;
    } catch (error) {
      form.problem = error.status === 401 ? REFUSED : error.message;
    }
  }

  const props = { type: "password", required: true, autocomplete: "off", whenAdded: takeFocus };
  return () =>
    h(
      "main.signin",
      {},
      h(
        "form.card",
        { onsubmit: act(signIn) },
        h("img", { src: "/static/icon.svg", alt: "", width: 40, height: 40 }),
        h("h1", {}, "Sign in to Switchboard"),
        h(
          "p.muted",
          {},
          "Open the link that ",
          h("code", {}, "switchboard up"),
          " prints, or paste it here.",
        ),
        field(
          "Link or token",
          h("input", { ...props, ...bound(form, "text") }),
          "The token is also in .switchboard/endpoint.json.",
        ),
        form.problem && notice("failed", form.problem),
        submit("Sign in"),
      ),
    );
}
