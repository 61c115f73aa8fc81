// Making elements. Strings only ever become text nodes, so an ID or a title cannot be read as markup.

/** el("a.button", { href }, "text", child, [more]). Properties are optional. Null and false children are left out. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    const { style, ...properties } = children.shift();
    Object.assign(node, properties);
    for (const [name, value] of Object.entries(style ?? {})) node.style.setProperty(name, value);
  }
  return fill(node, children);
}

/** Replace a node's children. If a link or button in it had the focus, its like among the new ones gets it. */
export function fill(node, ...children) {
  children = children.flat(Infinity).filter((child) => child != null && child !== false);
  const unchanged =
    children.length === node.childNodes.length && children.every((child, index) => child === node.childNodes[index]);
  if (unchanged) return node; // putting a slider back would end its drag
  const identity = (control) => control.href ?? control.ariaLabel ?? control.textContent;
  const focused = node.contains(document.activeElement) && identity(document.activeElement);
  node.replaceChildren(...children);
  if (focused && !node.contains(document.activeElement)) {
    [...node.querySelectorAll("a, button")].find((each) => identity(each) === focused)?.focus({ preventScroll: true });
  }
  return node;
}

/** A query string. A list repeats its name, and absent values are left out. */
export function queryOf(parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  return new URLSearchParams(pairs.filter(([, value]) => value != null));
}

export const address = (page, parameters) => `#${page}?${queryOf(parameters)}`;

export const link = (page, parameters, text) => el("a", { href: address(page, parameters) }, text);

export const heading = (title, lead, ...controls) =>
  el("header.heading", el("div", el("h1", title), el("p.note", lead)), el("div.row", controls));

export const empty = (...text) => el("p.empty", text);

/** A bar that is `share` full. It repeats a number beside it, so screen readers skip it. */
export const bar = (share) => el("span.bar", { ariaHidden: "true", style: { "--share": share } });

export const figure = (label, value, note) =>
  el("div.figure", el("dt", label), el("dd.value", value), note != null && el("dd.note", note));
