// A box that suggests users or items as one types, and is driven by arrows, Enter and Escape.

import { get } from "./api.js";
import { el, fill } from "./dom.js";
import { plural } from "./format.js";

const PAUSE_MILLISECONDS = 120;
let boxes = 0;

/** `kind` is "user" or "item". `choose` gets the chosen suggestion's ID, or else whatever was typed. */
export function searchBox({ kind, label, value = "", choose, signal }) {
  const list = el("ul.suggestions", { id: `suggestions-${++boxes}`, role: "listbox", ariaLabel: label, tabIndex: -1 });
  const input = el("input", { value, placeholder: label, ariaLabel: label, role: "combobox", maxLength: 256 });
  Object.assign(input, { autocomplete: "off", spellcheck: false, ariaAutoComplete: "list" });
  input.setAttribute("aria-controls", list.id);
  let found = [];
  let active = -1;
  let timer;

  function open(shown) {
    list.hidden = !shown;
    input.ariaExpanded = String(shown);
    activate(-1);
  }

  function activate(index) {
    active = index;
    [...list.children].forEach((option, place) => (option.ariaSelected = String(place === index)));
    input.setAttribute("aria-activedescendant", list.children[index]?.id ?? "");
  }

  function pick(id) {
    clearTimeout(timer);
    open(false);
    input.value = id;
    choose(id);
  }

  function option(entry, index) {
    const properties = { id: `${list.id}-${index}`, role: "option", onclick: () => pick(entry[kind]) };
    return el(
      "li",
      properties,
      el("span.name", entry.title || entry[kind]),
      el("span.note", plural(entry.events, "event")),
    );
  }

  async function suggest() {
    const text = input.value;
    const reply = await get(`${kind}s/search`, { text, k: 8 }, signal).catch((error) => error);
    if (text !== input.value || document.activeElement !== input) return;
    found = reply[`${kind}s`] ?? [];
    fill(list, found.length ? found.map(option) : el("li.note", reply.message ?? `No ${kind} matches.`));
    open(true);
  }

  input.oninput = input.onclick = () => {
    activate(-1);
    clearTimeout(timer);
    timer = setTimeout(suggest, PAUSE_MILLISECONDS);
  };
  input.onkeydown = (event) => {
    if (event.isComposing || !["ArrowDown", "ArrowUp", "Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Escape") open(false);
    else if (event.key === "Enter") pick(found[active]?.[kind] ?? input.value);
    else if (list.hidden) suggest();
    else if (found.length)
      activate((event.key === "ArrowDown" ? active + 1 : Math.max(active, 0) - 1 + found.length) % found.length);
  };
  input.onblur = () => open(false);
  list.onmousedown = (event) => event.preventDefault(); // the box keeps the focus, so the list stays for the click
  open(false);
  return Object.assign(el("div.search", el("span.kind", { ariaHidden: "true" }, kind), input, list), { input });
}
