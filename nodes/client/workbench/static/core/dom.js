// Describes elements with `h`, and brings the page in line with `render`. Elements are kept between
// renders, so focus, scrolling and half-typed text survive a live update. Strings only ever become text.

const SVG = "http://www.w3.org/2000/svg";
const drawn = new WeakMap();

/** `name` is a tag with its fixed classes, as in "button.primary". */
export function h(name, props, ...children) {
  return { name, props: props ?? {}, children };
}

export function render(parent, ...children) {
  const spare = new Map([...parent.childNodes].map((node) => [drawn.get(node)?.key, node]));
  const counts = new Map();
  const pairs = children
    .flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => {
      const kind = `${child.name}|${child.props?.key}`;
      counts.set(kind, (counts.get(kind) ?? 0) + 1);
      const key = `${kind}|${counts.get(kind)}`;
      const node = spare.get(key) ?? create(parent, child, key);
      spare.delete(key);
      return [node, child];
    });
  for (const node of spare.values()) node.remove();
  let next = parent.firstChild;
  for (const [node, child] of pairs) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    update(node, child);
  }
}

function create(parent, { name }, key) {
  const tag = name?.split(".")[0];
  const namespace = tag === "svg" ? SVG : parent.namespaceURI;
  const node = tag ? document.createElementNS(namespace, tag) : document.createTextNode("");
  drawn.set(node, { key, props: {}, fresh: true });
  return node;
}

function update(node, child) {
  if (!child.name) {
    if (node.data !== String(child)) node.data = child;
    return;
  }
  const last = drawn.get(node);
  const { key, fill, ...props } = child.props;
  props.class = [...child.name.split(".").slice(1), props.class].filter(Boolean).join(" ") || null;
  if (fill) fill(node);
  else render(node, child.children);
  for (const name of Object.keys({ ...last.props, ...props })) {
    if (props[name] !== last.props[name]) set(node, name, props[name]);
  }
  if (last.fresh && props.autofocus) node.focus();
  Object.assign(last, { props, fresh: false });
}

function set(node, name, value) {
  if (name === "style") for (const entry of Object.entries(value ?? {})) node.style.setProperty(...entry);
  else if (name.startsWith("on") || name === "checked") node[name] = value;
  else if (name === "value") node.value = value ?? "";
  else if (value == null || (value === false && !name.startsWith("aria-"))) node.removeAttribute(name);
  else node.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : value);
}

/** An element with state. `setup(props, redraw, element)` runs once, and returns what draws its content. */
export function component(name, setup) {
  const states = new WeakMap();
  const fill = (element, props) => {
    if (!states.has(element)) {
      const state = { redraw: () => render(element, state.view(state.props)) };
      state.view = setup(props, state.redraw, element);
      states.set(element, state);
    }
    Object.assign(states.get(element), { props }).redraw();
  };
  return (props) => h(name, { key: props.key, fill: (element) => fill(element, props) });
}
