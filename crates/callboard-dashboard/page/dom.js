// Describes elements as plain values, and brings the document into line with them.
//
// A string is only ever a text node, so nothing that the program names can become markup. Elements
// are updated in place, so a refresh disturbs neither focus nor a selection.

const SVG = "http://www.w3.org/2000/svg";

/** `h("a.name", { href }, "text")`. A `key` tells an element from its siblings across refreshes. */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  const names = [...classes, props.class].filter(Boolean).join(" ");
  return { tag, props: { ...props, class: names || null }, children };
}

/** Set during `renderInPlace`, and then told whether anything was held back. */
let held = null;

/**
 * Like `render`, but nothing that has a key comes, goes or moves. What would have gone is marked. Returns whether that
 * made a difference.
 */
export function renderInPlace(parent, content) {
  held = false;
  try {
    render(parent, content);
    return held;
  } finally {
    held = null;
  }
}

/** Makes `content` the children of `parent`. Lists are flattened; `null` and `false` are left out. */
export function render(parent, content) {
  const wanted = [content].flat(Infinity).filter((item) => item != null && item !== false);
  const spare = new Map([...parent.childNodes].map((node) => [node.identity, node]));
  let unkeyed = 0;
  let nodes = wanted.map((item) => {
    const identity = `${item.tag} ${item.props?.key ?? `at ${unkeyed++}`}`;
    const node = spare.get(identity) ?? Object.assign(create(item), { identity });
    spare.delete(identity);
    update(node, item);
    return node;
  });
  if (held != null && parent.isConnected) nodes = inPlace([...parent.childNodes], nodes);
  // Moving an element takes its focus away, so those that go are removed first.
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  const focused = document.activeElement;
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
}

function inPlace(present, wanted) {
  const hasKey = (node) => node.props?.key != null;
  if (!present.some(hasKey) && !wanted.some(hasKey)) return wanted;
  const nodes = [...present.filter((node) => hasKey(node) || wanted.includes(node)), ...wanted.filter((node) => !hasKey(node) && !node.parentNode)];
  for (const node of nodes) if (!wanted.includes(node)) node.toggleAttribute("data-gone", true);
  held ||= nodes.length !== wanted.length || nodes.some((node, index) => node !== wanted[index]);
  return nodes;
}

function create({ tag }) {
  if (!tag) return document.createTextNode("");
  return ["svg", "path"].includes(tag) ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

function update(node, item) {
  if (!item.tag) {
    if (node.data !== String(item)) node.data = item;
    return;
  }
  // The link that is about to be clicked goes on leading to the same place.
  if (held != null && item.props.class === "task" && node.matches(":hover")) return;
  node.removeAttribute("data-gone");
  render(node, item.children);
  const before = node.props ?? {};
  for (const name of Object.keys({ ...before, ...item.props })) {
    if (name !== "key" && before[name] !== item.props[name]) assign(node, name, item.props[name]);
  }
  node.props = item.props;
}

function assign(node, name, value) {
  if (name.startsWith("on") || name === "value") node[name] = value;
  else if (name.startsWith("--")) node.style.setProperty(name, value);
  else if (value == null || value === false) node.removeAttribute(name);
  else node.setAttribute(name, value === true ? "" : value);
}
