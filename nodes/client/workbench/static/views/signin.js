// Shown without a token, or with a wrong one.

import { h } from "../core/dom.js";
import { act, field, submit } from "../parts/controls.js";

export function signInView() {
  const signIn = ({ token }) => {
    location.hash = `token=${token.trim().split("#token=").at(-1)}`;
  };
  return h(
    "main.signin",
    {},
    h(
      "form.card",
      { onsubmit: act(signIn) },
      h("img", { src: "/static/icon.svg", alt: "", width: 40, height: 40 }),
      h("h1", {}, "Sign in to Switchboard"),
      h("p.muted", {}, "Open the link that ", h("code", {}, "switchboard up"), " prints, or paste it here."),
      field(
        "Link or token",
        h("input", { name: "token", type: "password", required: true, autofocus: true, autocomplete: "off" }),
        "The token is also in .switchboard/endpoint.json.",
      ),
      submit("Sign in"),
    ),
  );
}
