// Drawing the map: items coloured by category, and the marks laid over them.

import { chart, legend } from "../charts.js";
import { el, empty, fill } from "../dom.js";
import { plural } from "../format.js";
import { colour } from "../theme.js";

const COLOURS = 8;

/** Returns a function that draws a reply of /v1/map, with `item`, `neighbours` and `walk` marked on it. */
export function itemMap(choose, signal) {
  const tip = el("div.tip", { hidden: true });
  const events = {
    click: ({ points: [point] }) => choose(point.customdata.item),
    hover: ({ points: [point] }) => showTip(tip, point),
    unhover: () => (tip.hidden = true),
  };
  const plot = chart("Items by category. The search boxes and lists give the same by keyboard.", signal, {
    kind: "div.chart.tall",
    events,
  });
  const [frame, key] = [el("div.frame", plot, tip), el("div")];

  return (map) => {
    if (!map.items.length) return empty("The map appears once items have events.");
    const groups = byCategory(map.items);
    const range = (axis) => {
      const values = map.items.map((place) => place[axis]);
      return { visible: false, fixedrange: false, range: [Math.min(...values) - 0.08, Math.max(...values) + 0.08] };
    };
    plot.draw(() => ({
      traces: [...dots(groups, map.items), ...overlays(map)],
      layout: { hovermode: "closest", uirevision: true, xaxis: range("x"), yaxis: range("y") },
    }));
    return [frame, fill(key, legend(groups), caption(map))];
  };
}

function showTip(tip, { customdata: { item, title, category, events }, bbox }) {
  fill(tip, el("strong", title || item), el("p.note", [category, plural(events, "event")].filter(Boolean).join(" · ")));
  tip.hidden = false;
  tip.style.left = `${Math.max(0, Math.min(bbox.x0 - tip.offsetWidth / 2, tip.parentNode.clientWidth - tip.offsetWidth))}px`;
  tip.style.top = `${bbox.y0 - tip.offsetHeight - 6}px`;
}

// The largest categories get a colour each, in order of name so that it stays theirs.
function byCategory(places) {
  const named = Map.groupBy(
    places.filter(({ category }) => category != null),
    ({ category }) => category,
  );
  const largest = [...named.keys()]
    .sort((a, b) => named.get(b).length - named.get(a).length)
    .slice(0, COLOURS)
    .sort();
  const groups = largest.map((name, index) => ({ name, tint: `series-${index + 1}`, places: named.get(name) }));
  const rest = places.filter(({ category }) => !largest.includes(category));
  return rest.length
    ? [...groups, { name: groups.length ? "Other" : "No category", tint: "muted", places: rest }]
    : groups;
}

const through = (places) => ({ x: places.map(({ x }) => x), y: places.map(({ y }) => y), hoverinfo: "skip" });

function dots(groups, all) {
  const most = Math.max(1, ...all.map(({ events }) => events));
  return groups.toReversed().map(({ tint, places }) => ({
    ...through(places),
    customdata: places,
    hoverinfo: "none",
    mode: "markers",
    marker: {
      color: colour(tint),
      size: places.map(({ events }) => 5 + 8 * Math.sqrt(events / most)),
      opacity: 0.8,
      line: { width: 0.5, color: colour("card") },
    },
  }));
}

function overlays({ items, trajectory, item, neighbours, walk }) {
  const places = new Map(items.map((place) => [place.item, place]));
  const at = (ids) => through(ids.map((id) => places.get(id)).filter(Boolean));
  const ink = colour("ink");
  const ring = (size, width) => ({ symbol: "circle-open", size, color: ink, line: { width } });
  return [
    { ...at(walk), mode: "lines", line: { color: colour("muted"), width: 1.5, dash: "dot" } },
    { ...at(neighbours), mode: "markers", marker: ring(15, 1) },
    { ...at([item]), mode: "markers", marker: ring(22, 2.5) },
    {
      ...through(trajectory),
      mode: "lines+markers",
      line: { color: ink, width: 1.5 },
      marker: { symbol: "arrow", angleref: "previous", size: 9, color: ink },
    },
    {
      ...through(trajectory.slice(-1)),
      mode: "markers",
      marker: { symbol: "diamond", size: 14, color: ink, line: { width: 2, color: colour("card") } },
    },
  ];
}

function caption({ items, trajectory, user, item, walk, model }) {
  const placed = items.some((place) => place.item === item);
  const lines = [
    model ? `t-SNE of the CTDNE vectors of ${model}.` : "t-SNE of JODIE's untrained vectors.",
    trajectory.length > 0 && `Arrows follow ${user} through ${plural(trajectory.length, "event")}, to the diamond.`,
    user && !trajectory.length && `${user} has no events to trace.`,
    item && (placed ? "Rings mark the item and its neighbours." : "The chosen item is not on the map."),
    walk.length > 0 && "The dotted line is the walk.",
  ];
  return el("p.note.caption", lines.filter(Boolean).join(" "));
}
