// Describes elements with `h`, and brings the page in line with `render`. Elements are kept between
// renders, so focus, scrolling and half-typed text survive a live update. Strings only ever become text.

const SVG = "http://www.w3.org/2000/svg";
const drawn = new WeakMap();

/**
 * `name` is a tag with its fixed classes, as in "button.primary". Beside attributes, `props` may have a
 * `key`, a `fill` that makes the content itself, and `whenAdded`, which gets the element once it is drawn.
 */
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
  drawn.set(node, { key, props: {}, isNew: true });
  return node;
}

function update(node, child) {
  if (!child.name) {
    if (node.data !== String(child)) node.data = child;
    return;
  }
  const last = drawn.get(node);
  const { key, fill, value, whenAdded, ...props } = child.props;
  props.class = [...child.name.split(".").slice(1), props.class].filter(Boolean).join(" ") || null;
  for (const name of Object.keys({ ...last.props, ...props })) {
    if (props[name] !== last.props[name]) set(node, name, props[name]);
  }
  if (fill) fill(node);
  else render(node, child.children);
  // Against the field itself, and not the last render: a field never shows what the state does not hold.
  if (value !== undefined && (last.isNew || node.value !== value)) node.value = value;
  if (last.isNew && whenAdded) queueMicrotask(() => whenAdded(node));
  Object.assign(last, { props, isNew: false });
}

function set(node, name, value) {
  if (name === "style") {
    node.style.cssText = "";
    for (const [property, setting] of Object.entries(value ?? {})) node.style.setProperty(property, setting);
  } else if (name.startsWith("on")) node[name] = value;
  else if (value == null || (value === false && !name.startsWith("aria-"))) node.removeAttribute(name);
  else node.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : value);
}

const lives = new Map();

/**
 * An element with state. `setup` runs once, and returns what draws its content.
 * @template Props
 * @param {string} name
 * @param {(props: Props, life: Life) => (props: Props) => unknown} setup
 * @returns {(props: Props & {key?: unknown}) => unknown}
 */
export function component(name, setup) {
  const fill = (element, props) => {
    if (!lives.has(element)) {
      const end = new AbortController();
      lives.set(element, { end, draw: setup(props, { signal: end.signal, element }) });
    }
    render(element, lives.get(element).draw(props));
  };
  return (props) => h(name, { key: props.key, fill: (element) => fill(element, props) });
}

/** Aborts the signal of each component that has left the page. */
export function endRemoved() {
  for (const [element, { end }] of lives) {
    if (element.isConnected) continue;
    end.abort();
    lives.delete(element);
  }
}
