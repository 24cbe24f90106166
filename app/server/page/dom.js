// The only way that the page makes elements. A string child becomes a text node, so no text is ever markup.

export const $ = (id) => document.getElementById(id);

/** `el("p.note", {title}, ...children)`. Children that are null, false or empty are left out. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const json = (value) => JSON.stringify(value ?? null);

export const duration = (seconds) => (seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`);

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** An object's names and values, side by side. */
export function fields(values, show = json) {
  const rows = Object.entries(values).flatMap(([name, value]) => [el("dt", name), el("dd", show(value))]);
  return rows.length > 0 && el("dl.fields", rows);
}
