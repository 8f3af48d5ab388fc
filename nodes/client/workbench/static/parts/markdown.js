// The only place where a string becomes HTML: the server's rendering, which escapes all markup.

import { post } from "../core/api.js";
import { component, h } from "../core/dom.js";
import { throttle } from "../core/pace.js";

const LONGEST = 200_000; // the server's limit; a longer text is shown as it is
const policy = window.trustedTypes?.createPolicy("markdown", { createHTML: (html) => html });

export const markdown = component("div.markdown", (_, redraw) => {
  let [wanted, html, inserted] = [null, null, null];
  const convert = throttle(async () => {
    const reply = wanted.length <= LONGEST && (await post("/markdown", { text: wanted }).catch(() => null));
    html = reply ? reply.html : null;
    redraw();
  }, 80);
  const fill = (element) => {
    if (inserted !== html) element.innerHTML = policy?.createHTML(html) ?? html;
    inserted = html;
  };
  return ({ text }) => {
    if (text !== wanted) {
      wanted = text;
      convert();
    }
    if (html !== null) return h("div", { fill });
    inserted = null;
    return h("p.plain", {}, text);
  };
});
