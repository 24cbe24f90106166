// The only way that the page makes elements. A string child becomes a text node, so no text is ever markup.

export const $ = (id) => document.getElementById(id);

export const narrow = matchMedia("(max-width: 860px)");

/** `el("p.note", {title}, ...children)`. Children that are null, false or empty are left out. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  element.append(...children.flat().filter(Boolean));
  return element;
}

const drawn = new WeakMap();

/** Fill `parent` from pairs of `[key, make]`. An element stays while its key does, and so do focus and selected text. */
export function drawList(parent, items) {
  const before = drawn.get(parent) ?? new Map();
  const now = new Map(items.map(([key, make]) => [key, before.get(key) ?? make()]));
  drawn.set(parent, now);
  for (const [key, element] of before) if (!now.has(key)) element.remove();
  [...now.values()].forEach((element, at) => parent.children[at] === element || parent.insertBefore(element, parent.children[at]));
}

/** Show `text`, or hide the element if there is none. Writing the same text again would make a screen reader repeat it. */
export function say(element, text) {
  element.hidden = !text;
  if (element.textContent !== (text || "")) element.textContent = text || "";
}

/** Open a dialog whose form has `method="dialog"`, and give the value of the button that closed it. */
export function ask(dialog) {
  dialog.returnValue = "";
  if (!dialog.open) dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}

export const duration = (seconds) => (seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`);

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** An object's names and values, side by side. */
export function fields(values, show) {
  const rows = Object.entries(values).flatMap(([name, value]) => [el("dt", name), el("dd", show(value))]);
  return rows.length > 0 && el("dl.fields", rows);
}
