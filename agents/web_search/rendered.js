// The page as HTML, with what its style sheets mean written on the elements. The page itself is not touched.
// With `visible`, only what a reader sees, broken into lines where the reader sees them.
(visible) => {
  const inert = document.implementation.createHTMLDocument();
  const lineBreak = () => inert.createElement("br");

  function copy(element) {
    const style = getComputedStyle(element);
    const twin = inert.importNode(element, false);
    if (style.textDecorationLine.includes("line-through")) twin.style?.setProperty("text-decoration", "line-through");
    if (["super", "sub"].includes(style.verticalAlign)) twin.style?.setProperty("vertical-align", style.verticalAlign);
    const closed = visible && element.matches("details:not([open])");
    const keepsLines = visible && style.whiteSpace.startsWith("pre") && !element.closest("pre");
    for (const child of element.childNodes) {
      if (closed && child.localName !== "summary") continue;
      if (child.nodeType === Node.ELEMENT_NODE) {
        const { display } = getComputedStyle(child);
        if (visible && (display === "none" || child.matches("noscript, iframe, textarea"))) continue;
        const isBlock = visible && /^(block|flex|grid|flow-root|list-item|table|table-row)$/.test(display);
        // A break is no valid child of a table or a list, and their own tags already give lines.
        const needsBreaks = isBlock && !child.matches("tr, li, p, div, math *, ruby *");
        twin.append(...(needsBreaks ? [lineBreak(), copy(child), lineBreak()] : [copy(child)]));
      } else if (child.nodeType === Node.TEXT_NODE && (!visible || style.visibility === "visible")) {
        const lines = keepsLines ? child.data.split("\n") : [child.data];
        lines.forEach((line, index) => twin.append(...(index ? [lineBreak(), line] : [line])));
      }
    }
    return twin;
  }

  const root = visible ? document.body : document.documentElement;
  return root ? copy(root).outerHTML : "";
};
