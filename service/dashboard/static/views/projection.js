// A slider into the future: JODIE's projection u·(1 + wΔ) of a user's state, which the predictions follow.

import { get } from "../api.js";
import { chart, legend } from "../charts.js";
import { el, empty } from "../dom.js";
import { duration, percent } from "../format.js";
import { panel } from "../panel.js";
import { colour } from "../theme.js";

const [MINUTE, HOUR, DAY] = [60, 3_600, 86_400];
const STOPS = [
  0,
  MINUTE,
  5 * MINUTE,
  15 * MINUTE,
  HOUR,
  3 * HOUR,
  12 * HOUR,
  DAY,
  3 * DAY,
  7 * DAY,
  30 * DAY,
  90 * DAY,
];
const MAGNIFIED = 10;
const SERIES = [
  { name: "State now, by dimension", tint: "faint" },
  { name: `Change ×${MAGNIFIED}`, tint: "accent" },
];

export function projectionPanel(subject, moved, signal) {
  const { user } = subject;
  const slider = el("input", { type: "range", min: 0, max: STOPS.length - 1, value: 0, ariaLabel: "Time ahead" });
  const [ahead, drift] = [el("strong"), el("span.note")];
  const plot = chart("The user's state now and its projected change, by dimension", signal, { kind: "div.chart.low" });
  const content = [el("p.row.apart", ahead, drift), slider, plot, legend(SERIES)];
  let present;

  async function look() {
    const [status, { edges }] = await Promise.all([
      get("status", {}, signal),
      get("neighbors", { user, limit: 1 }, signal),
    ]);
    if (!edges.length) return null;
    const at = Math.max(status.clock, edges[0].timestamp);
    return { at, ...(await get("embeddings", { user, at }, signal)) };
  }

  async function load() {
    if (subject.at == null) {
      slider.value = 0;
      present = await look();
    }
    const seconds = STOPS[slider.value];
    return present && { present, seconds, projected: seconds ? await get("embeddings", subject, signal) : present };
  }

  function render(data) {
    if (!data) return empty("A user has a state from their first event on.");
    const now = data.present.dynamic;
    const changes = data.projected.dynamic.map((value, index) => value - now[index]);
    const share = Math.hypot(...changes) / (Math.hypot(...now) || 1);
    ahead.textContent = slider.ariaValueText = data.seconds ? `In ${duration(data.seconds)}` : "Now";
    const effect = data.seconds ? `The state moves by ${percent(share)}` : "Slide to look ahead";
    drift.textContent = data.present.model ? effect : "The state drifts once a model is trained";
    plot.draw(() => bars([now, changes.map((change) => MAGNIFIED * change)]));
    return content;
  }

  slider.oninput = () => {
    subject.at = present.at + STOPS[slider.value];
    card.refresh();
    moved();
  };
  const card = panel({
    title: "If they stay away",
    note: "JODIE projects the user's state ahead, and the list follows",
    load,
    render,
    signal,
  });
  return card;
}

function bars(vectors) {
  const traces = SERIES.map(({ name, tint }, index) => ({
    name,
    type: "bar",
    y: vectors[index],
    width: index ? 0.5 : 0.85,
    marker: { color: colour(tint) },
  }));
  return {
    traces,
    layout: { barmode: "overlay", xaxis: { showticklabels: false }, yaxis: { nticks: 4, hoverformat: ".3f" } },
  };
}
