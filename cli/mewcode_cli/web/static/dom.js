// Builds elements. A string always becomes a text node, never markup.

const COLOURS = /\x1b\[[0-9;]*m/g;
const CONTROLS = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

// Spells out the characters that could make a command look like another.
export function visible(text) {
  return text
    .replaceAll("\r\n", "\n")
    .replace(COLOURS, "")
    .replace(CONTROLS, (each) => `\\u${each.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : visible(String(child))));
}

function build(create, selector, rest) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  if (classes.length) element.classList.add(...classes);
  const properties = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value == null) continue;
    else if (name.startsWith("aria-")) element.setAttribute(name, value);
    else if (value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(rest));
  return element;
}

// h("tag.class", {attribute, onevent, style}?, ...children)
export function h(selector, ...rest) {
  return build((tag) => document.createElement(tag), selector, rest);
}

export function svg(selector, ...rest) {
  return build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), selector, rest);
}

// Replaces the children. The focus moves to the new element with the same `data-key`.
export function fill(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren(...nodes(children));
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
  return element;
}

const drawn = new WeakMap();

// Leaves the element alone while `data` is the same, so that a refresh keeps selections and scrolling.
export function redraw(element, data, draw) {
  const state = JSON.stringify(data);
  if (drawn.get(element) === state) return;
  drawn.set(element, state);
  fill(element, draw());
}

export function onResize(element, signal, listener) {
  const observer = new ResizeObserver(listener);
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
}

// Wraps `draw` so that it waits while a button is down in `element`. Replacing what is pressed loses the click.
export function unlessPressed(element, signal, draw) {
  let [pressed, wanted] = [false, false];
  const release = () => {
    pressed = false;
    if (wanted) setTimeout(draw);
    wanted = false;
  };
  element.addEventListener("pointerdown", ({ button, target }) => (pressed = !button && target !== element));
  for (const name of ["pointerup", "pointercancel"]) window.addEventListener(name, release, { signal });
  return () => (pressed ? (wanted = true) : draw());
}
