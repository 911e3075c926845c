// Builds elements and asks the node. A string only ever becomes a text node.

/** @typedef {Node | string} Child */
/** @typedef {"fine" | "warning" | "fault"} Level */

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {string} tag
 * @param {string} classes
 * @param {...Child} children
 */
export function element(tag, classes, ...children) {
  const made = document.createElement(tag);
  made.className = classes;
  made.append(...children);
  return made;
}

/**
 * @param {string[]} header
 * @param {Child[][]} rows
 * @param {string} none What to say if there are no rows.
 */
export function table(header, rows, none) {
  if (rows.length === 0) return element("span", "faint", none);
  /** @type {(tag: string, cells: Child[]) => HTMLElement} */
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  return element("table", "", row("th", header), ...rows.map((cells) => row("td", cells)));
}

/** @type {(level: Level, text: string) => HTMLElement} */
export const state = (level, text) => element("span", `state ${level}`, text);

/** @param {{level: Level, text: string}[]} items */
export const list = (items) => element("ul", "", ...items.map(({ level, text }) => element("li", level, text)));

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.floor(Math.log2(Math.max(bytes, 1)) / 10);
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

/** @param {number} ms */
export function time(ms) {
  const date = new Date(ms);
  return Number.isNaN(date.getTime()) ? String(ms) : date.toISOString();
}

/** @param {string} path */
export async function ask(path) {
  // Not relative to the page's address, which may hold a password that `fetch` would refuse.
  const reply = await fetch(`${location.origin}${location.pathname}api/${path}`, { signal: AbortSignal.timeout(70_000) });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}
