// A card that loads what it shows, with its loading and error states; and buttons that act on the server.

import { el, fill } from "./dom.js";

/**
 * `load` fetches data and `render` makes nodes of it. The card loads at once, on `refresh()`, and `every` so many
 * seconds while the tab is visible. It is redrawn only when the data differs, and an error leaves old data in view.
 */
export function panel({ title, note, controls, load, render, every, signal, kind = "section.card" }) {
  const body = el("div.body", el("div.skeleton", { role: "status", ariaLabel: "Loading" }));
  const problem = el("div.problem", { role: "alert" });
  const header = title && el("header", el("div", el("h2", title), note && el("p.note", note)), controls);
  const node = el(kind, { ariaBusy: "true" }, header, problem, body);
  let shown, timer;
  let latest = 0;

  async function refresh() {
    const turn = ++latest;
    const overtaken = () => turn !== latest || signal.aborted;
    clearTimeout(timer);
    try {
      const data = await load();
      if (overtaken()) return;
      if (JSON.stringify(data) !== shown) fill(body, render(data));
      shown = JSON.stringify(data);
      fill(problem);
    } catch (error) {
      if (overtaken()) return;
      report(error.message);
    }
    node.ariaBusy = "false";
    if (every) timer = setTimeout(poll, 1000 * every);
  }

  function poll() {
    if (signal.aborted) return;
    if (document.hidden) document.addEventListener("visibilitychange", poll, { once: true, signal });
    else refresh();
  }

  function report(message) {
    if (shown === undefined) fill(body);
    if (problem.firstChild?.textContent === message) return; // or a screen reader would say it at every poll
    fill(problem, el("span", message), el("button", { onclick: refresh }, "Try again"));
  }

  refresh();
  return Object.assign(node, { refresh });
}

/** A line that says how an action went. `run(action)` shows what the action returns or throws, one at a time. */
export function outcome() {
  const node = el("p.outcome", { role: "status" });
  let busy = false;

  async function run(action) {
    if (busy) return;
    busy = true;
    node.classList.remove("failed");
    node.textContent = "Working…";
    node.textContent = await action().catch((error) => {
      node.classList.add("failed");
      return error.message;
    });
    busy = false;
  }

  return Object.assign(node, { run });
}
