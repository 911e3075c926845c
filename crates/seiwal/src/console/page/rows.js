// The row browser.

import { ask, byId, counted, element, state, table, time } from "./dom.js";

const chosen = /** @type {HTMLSelectElement} */ (byId("table"));
const start = /** @type {HTMLInputElement} */ (byId("start"));
const next = /** @type {HTMLButtonElement} */ (byId("next"));
/** Only the latest question's answer is shown. */
let turn = 0;

/** @param {string} typed Text, in which `\xNN` is a byte. */
function toHex(typed) {
  const encode = (/** @type {string} */ text) => Array.from(new TextEncoder().encode(text), (byte) => byte.toString(16).padStart(2, "0"));
  return typed.split(/\\x([0-9a-f]{2})/i).flatMap((part, at) => (at % 2 ? part : encode(part))).join("");
}

/** @type {(row: any) => import("./dom.js").Child[][]} */
function lines({ key, cells, has_more }) {
  const line = (/** @type {any} */ cell, /** @type {number} */ at) => {
    const rest = element("span", "faint", cell.more_bytes ? ` and ${counted(cell.more_bytes, "more byte")}` : "");
    const value = element("span", "", element("code", "", cell.value), rest);
    return [element("code", "", at ? "" : key), element("code", "", cell.column), value, element("time", "", time(cell.timestamp))];
  };
  return [...cells.map(line), ...(has_more ? [["", element("span", "faint", "and more columns"), "", ""]] : [])];
}

/** @param {string} from In hexadecimal. */
async function show(from) {
  const own = ++turn;
  next.disabled = true;
  try {
    const page = chosen.value ? await ask(`rows?${new URLSearchParams({ table: chosen.value, start: from })}`) : { rows: [] };
    if (own !== turn) return;
    byId("found").replaceChildren(table(["Row", "Column", "Value", "Timestamp"], page.rows.flatMap(lines), "There are no rows."));
    [next.disabled, next.value] = [!page.next, page.next ?? ""];
  } catch (error) {
    if (own === turn) byId("found").replaceChildren(state("fault", String(error)));
  }
}

export async function openBrowser() {
  try {
    /** @type {string[]} */
    const names = await ask("tables");
    chosen.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen.value)));
    await show(toHex(start.value));
  } catch (error) {
    byId("found").replaceChildren(state("fault", String(error)));
  }
}

byId("browse").addEventListener("submit", (event) => {
  event.preventDefault();
  show(toHex(start.value));
});
chosen.addEventListener("change", () => show((start.value = "")));
next.addEventListener("click", () => show(next.value));
