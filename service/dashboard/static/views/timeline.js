// A user's events, newest first, a page at a time.

import { get, titlesOf } from "../api.js";
import { el, empty, link } from "../dom.js";
import { moment } from "../format.js";
import { panel } from "../panel.js";

const PAGE = 7;

export function timelinePanel(subject, signal) {
  const { user } = subject;
  const cursors = []; // one for each page turned

  async function load() {
    const asked = { user, min_offset: subject.min_offset, limit: PAGE, cursor: cursors.at(-1) };
    const { edges, cursor } = await get("neighbors", asked, signal);
    const titles = await titlesOf(
      edges.map(({ item }) => item),
      signal,
    );
    return { edges: edges.map((edge) => ({ ...edge, title: titles.get(edge.item) })), cursor, page: cursors.length };
  }

  function render({ edges, cursor, page }) {
    if (!edges.length && !page) return empty("This user has no events, so they get trending items.");
    const row = ({ item, title, type, timestamp }) =>
      el(
        "li",
        link("embeddings", { user, item }, title),
        type && el("span.badge.plain", type),
        el("span.note", moment(timestamp)),
      );
    const pages = [
      turner("Newer", page > 0, () => cursors.splice(page - 1)),
      turner("Older", cursor != null, () => cursors.splice(page, Infinity, cursor)),
    ];
    return [el("ol.timeline", edges.map(row)), (cursor != null || page > 0) && el("div.row", pages)];
  }

  // A button that is truly disabled would lose the keyboard's focus on the last page.
  function turner(label, possible, turn) {
    const onclick = () => possible && turn() && card.refresh();
    return el("button", { ariaDisabled: String(!possible), onclick }, label);
  }

  function rewind() {
    cursors.length = 0;
    return card.refresh();
  }

  const card = panel({ title: "Timeline", load, render, signal });
  return Object.assign(card, { rewind });
}
