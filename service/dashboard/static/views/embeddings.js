// The map of items, with a user's path, an item's neighbours and a temporal walk drawn on it.

import { get, titlesOf } from "../api.js";
import { address, bar, el, empty, heading, link } from "../dom.js";
import { duration, moment, score } from "../format.js";
import { panel } from "../panel.js";
import { searchBox } from "../search.js";
import { itemMap } from "./map.js";

export function embeddings({ user, item }, signal) {
  const go = (change) => (location.hash = address("embeddings", { user, item, ...change }));
  const boxes = Object.entries({ user, item }).map(([kind, value]) => {
    const label = kind === "user" ? "Trace a user" : "Find an item";
    return searchBox({ kind, label, value, choose: (id) => go({ [kind]: id || null }), signal });
  });
  const marks = { item, neighbours: [], walk: [] };
  const map = panel({
    title: "Map of items",
    note: "Items that are used together lie together. Drag to zoom in, double-click to zoom out.",
    load: async () => {
      const drawn = { ...marks };
      const include = [drawn.item, drawn.neighbours, drawn.walk].flat();
      return { ...(await get("map", { user, include }, signal)), ...drawn, user };
    },
    render: itemMap((chosen) => go({ item: chosen }), signal),
    signal,
  });
  function mark(change) {
    Object.assign(marks, change);
    map.refresh();
  }
  return [
    heading("Embeddings", "What the models have learned about items, in two dimensions.", boxes),
    el(
      "div.columns.widest-first",
      map,
      el("div.stack", neighboursPanel(user, item, mark, signal), walkPanel(user, item, mark, signal)),
    ),
  ];
}

function neighboursPanel(user, item, mark, signal) {
  async function load() {
    if (!item) return null;
    const asked = [get("items", { item }, signal), get("similar", { item, k: 6, metadata: true }, signal)];
    const [{ title }, { items }] = await Promise.all(asked);
    return { title: title || item, items };
  }
  function render(found) {
    if (!found) return empty("Click an item on the map, or find one by name.");
    mark({ neighbours: found.items.map((entry) => entry.item) });
    const row = (entry) =>
      el(
        "li",
        link("embeddings", { user, item: entry.item }, entry.metadata.title || entry.item),
        bar(entry.score),
        el("span.note", score(entry.score)),
      );
    return [
      el("p.note", "Similar to ", el("strong", found.title)),
      el("ol.ranked", found.items.map(row)),
    ];
  }
  return panel({ title: "Neighbours", load, render, signal });
}

function walkPanel(user, item, mark, signal) {
  async function load() {
    if (!item && !user) return null;
    const { edges } = await get("walk", { ...(item ? { item } : { user }), length: 6 }, signal);
    const titles = await titlesOf(
      edges.map((edge) => edge.item),
      signal,
    );
    return edges.map((edge) => ({ ...edge, title: titles.get(edge.item) }));
  }
  function render(edges) {
    if (!edges?.length) return empty(edges ? "No events lead from here." : "Choose an item or a user to start from.");
    mark({ walk: edges.map((edge) => edge.item) });
    const stop = (edge, atItem, note) =>
      el(
        atItem ? "li" : "li.person",
        atItem
          ? link("embeddings", { user, item: edge.item }, edge.title)
          : link("user", { user: edge.user }, edge.user),
        el("span.note", note),
      );
    const when = (edge, before) =>
      before ? `${duration(edge.timestamp - before.timestamp)} later` : moment(edge.timestamp);
    const stops = edges.map((edge, index) =>
      stop(edge, (index % 2 === 1) === Boolean(item), when(edge, edges[index - 1])),
    );
    return el("ol.timeline.walk", stop(edges[0], Boolean(item), "Start"), stops);
  }
  const card = panel({
    title: "Temporal walk",
    note: "CTDNE learns from walks that never go back in time",
    controls: (item || user) && el("button", { onclick: () => card.refresh() }, "Another"),
    load,
    render,
    signal,
  });
  return card;
}
