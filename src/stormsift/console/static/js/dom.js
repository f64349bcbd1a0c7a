// Elements are built here and nowhere else. A string only ever becomes a text node.

// The page's policy sends each use of innerHTML through this. Leaflet needs it for labels and for one feature test.
window.trustedTypes?.createPolicy("default", {
  createHTML: (html) => (html === "<svg/>" || !html.includes("<") ? html : null),
});

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

function build(element, classes, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const [key, setting] of Object.entries(value)) element.style.setProperty(key, setting);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  element.append(...present(children));
  return element;
}

/** An HTML element, as in h("a.button", { href }, "text"). */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, attributes, children);
}

/** The same for SVG. */
export function s(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, attributes, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...present(children));
  return element;
}

/** Calls `draw` with the element's width, once it has one and whenever that changes. */
export function onWidth(element, signal, draw) {
  let drawn = 0;
  const observer = new ResizeObserver(() => {
    const width = element.clientWidth;
    if (width && width !== drawn) requestAnimationFrame(() => signal.aborted || draw((drawn = width)));
  });
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
}

/** A colour of the theme, for what is painted on a canvas. */
export const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
