// The only place where a string becomes HTML: the server's rendering, which escapes all markup.

import { consult } from "../core/api.js";
import { component, h } from "../core/dom.js";
import { Resource } from "../core/resource.js";

const LONGEST = 200_000; // the server's limit; a longer text is shown as it is
const policy = window.trustedTypes?.createPolicy("markdown", { createHTML: (html) => html });

export const markdown = component("div.markdown", (/** @type {{text: string}} */ _, { signal }) => {
  const converted = new Resource((body) => consult("/api/markdown", {}, body), signal, {
    rest: 80,
    concerns: () => false,
  });
  const inserted = new WeakMap();
  return ({ text }) => {
    const html = text.length <= LONGEST && !converted.for({ text }).error && converted.value?.html;
    if (!html) return h("p.plain", {}, text);
    const fill = (element) => {
      if (inserted.get(element) === html) return;
      element.innerHTML = policy?.createHTML(html) ?? html;
      for (const scrolling of element.querySelectorAll("pre, table")) scrolling.tabIndex = 0;
      inserted.set(element, html);
    };
    return h("div", { fill });
  };
});
