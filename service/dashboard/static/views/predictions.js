// What a user will touch next and why, with how each item has moved since the list was last shown.

import { get, titlesOf } from "../api.js";
import { bar, el, empty, link } from "../dom.js";
import { percent, signed } from "../format.js";
import { panel } from "../panel.js";

const SIGNALS = {
  history: "Own history",
  transition: "Often comes next",
  cooccurrence: "Goes together",
  trending: "Popularity",
  category: "Category",
  jodie: "JODIE",
  ctdne: "CTDNE",
  encoder: "Graph network",
};
const REASONS = 3;

export function predictionsPanel(subject, send, signal) {
  const titles = new Map();
  let before;

  async function load() {
    const { items } = await get("predict", { ...subject, k: 8, explain: true, metadata: true }, signal);
    items.forEach(({ item, metadata }) => titles.set(item, metadata.title || item));
    const untitled = items
      .flatMap(({ explanation }) => explanation.past_items.slice(0, 1))
      .filter((item) => !titles.has(item));
    (await titlesOf(untitled, signal)).forEach((title, item) => titles.set(item, title));
    return items;
  }

  function render(items) {
    const rows = items.map((entry, rank) => row(entry, movement(before, entry.item, rank), items[0].score));
    before = items.map(({ item }) => item);
    return rows.length ? el("ol.predictions", rows) : empty("There are no items to predict yet.");
  }

  function row({ item, score, source, explanation }, moved, best) {
    const title = titles.get(item);
    return el(
      "li",
      el("p.row", link("embeddings", { user: subject.user, item }, title), moved),
      reasons(item, source, explanation),
      el("div.chance", percent(score), bar(score / best)),
      el("button", { ariaLabel: `Send an event on ${title}`, onclick: () => send(item, title) }, "Send"),
    );
  }

  function reasons(item, source, { signals, past_items: [cause] }) {
    const strongest = Object.entries(signals)
      .filter(([, weight]) => weight >= 0.05)
      .slice(0, REASONS);
    const weights = strongest.map(([name, weight]) => `${SIGNALS[name] ?? name} ${signed(weight)}`);
    const origin = cause == null ? `From ${source}` : cause === item ? "Seen before" : `After ${titles.get(cause)}`;
    return el(
      "p.note.reasons",
      el("span", origin),
      weights.map((text) => el("span.chip", text)),
    );
  }

  const note = "Each reason shows what it adds to the log-odds. Events sent from here are stored like any other.";
  return panel({ title: "Next items", note, load, render, signal });
}

function movement(before, item, rank) {
  const was = before?.indexOf(item) ?? rank;
  if (was < 0) return el("span.badge.busy", "new");
  if (was === rank) return null;
  return was > rank ? el("span.badge.good", `↑ ${was - rank}`) : el("span.badge.plain", `↓ ${rank - was}`);
}
