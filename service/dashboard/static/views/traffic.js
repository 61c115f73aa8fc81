// Charts of the last five minutes: event rate, accuracy beside trending, and latency.

import { get } from "../api.js";
import { chart, legend } from "../charts.js";
import { el, figure, fill } from "../dom.js";
import { milliseconds, percent, plural, rounded, score } from "../format.js";
import { panel } from "../panel.js";
import { colour } from "../theme.js";

const SHORTEST_SECONDS = 30;
const inMilliseconds = (seconds) => seconds && 1000 * seconds;
const lastKnown = (samples, read) => samples.map(read).findLast((value) => value != null);

const RATE = {
  title: "Traffic",
  note: "Events applied and predictions served, each second",
  lines: [
    { name: "Events", tint: "accent", read: (sample) => sample.events_per_second, filled: true },
    { name: "Predictions", tint: "series-2", read: (sample) => sample.predict.requests_per_second },
  ],
  figures: ({ samples }) => [
    figure("Events", `${rounded(samples.at(-1)?.events_per_second)} /s`),
    figure("Predictions", `${rounded(samples.at(-1)?.predict.requests_per_second)} /s`),
  ],
};

const ACCURACY = {
  title: "Live accuracy",
  note: "Mean reciprocal rank of incoming events, each predicted before it is applied",
  lines: [
    { name: "nextedge", tint: "accent", read: (sample) => sample.mrr, filled: true },
    { name: "Trending", tint: "muted", read: (sample) => sample.trending_mrr },
  ],
  load: async (signal) => (await get("status", {}, signal)).live_accuracy,
  figures: ({ more }) => [
    figure("MRR", score(more.mrr), `Trending ${score(more.trending_mrr)}`),
    figure("Recall@10", percent(more.recall_at_10), `Trending ${percent(more.trending_recall_at_10)}`),
    figure("Sample", plural(more.events, "event")),
  ],
};

const LATENCY = {
  title: "Latency",
  note: "99th percentile inside the server, in milliseconds",
  lines: [
    { name: "Ingest", tint: "accent", read: (sample) => inMilliseconds(sample.ingest.p99_seconds), dots: true },
    { name: "Predict", tint: "series-2", read: (sample) => inMilliseconds(sample.predict.p99_seconds), dots: true },
  ],
  figures: ({ samples }) =>
    Object.entries({ Ingest: "ingest", Predict: "predict" }).map(([label, group]) => {
      const latest = (name) => milliseconds(lastKnown(samples, (sample) => sample[group][name]));
      return figure(`${label}, median`, latest("p50_seconds"), `p99 ${latest("p99_seconds")}`);
    }),
};

export function trafficPanels(signal) {
  let request; // panels that ask while it is under way share it
  const traffic = () => (request ??= get("traffic", {}, signal).finally(() => (request = null)));

  return [RATE, ACCURACY, LATENCY].map(({ title, note, lines, figures, load }) => {
    const numbers = el("dl.figures.small");
    const plot = chart(`${title} over the last five minutes`, signal);
    const content = [numbers, plot, legend(lines)];
    async function loadAll() {
      const [{ samples }, more] = await Promise.all([traffic(), load?.(signal)]);
      return { samples, more };
    }
    function render(data) {
      fill(numbers, figures(data));
      plot.draw(() => overTime(data.samples, lines));
      return content;
    }
    return panel({ title, note, load: loadAll, render, every: 2, signal });
  });
}

function overTime(samples, lines) {
  const end = samples.at(-1)?.timestamp ?? Date.now() / 1000;
  const start = Math.min(samples[0]?.timestamp ?? end, end - SHORTEST_SECONDS);
  const traces = lines.map(({ name, tint, read, filled, dots }) => ({
    name,
    x: samples.map(({ timestamp }) => new Date(1000 * timestamp)),
    y: samples.map(read),
    mode: dots ? "lines+markers" : "lines",
    line: { color: colour(tint), width: 2 },
    marker: { size: 4 },
    fill: filled ? "tozeroy" : "none",
    fillcolor: `${colour(tint)}1a`,
  }));
  const highest = Math.max(0, ...traces.flatMap(({ y }) => y));
  const xaxis = {
    type: "date",
    range: [new Date(1000 * start), new Date(1000 * end)],
    tickformat: "%H:%M:%S",
    nticks: 5,
  };
  const yaxis = { range: [0, 1.2 * highest || 1], nticks: 5, hoverformat: ".3~r", visible: highest > 0 };
  const annotations = highest
    ? []
    : [{ text: "Nothing lately", xref: "paper", yref: "paper", showarrow: false, font: { size: 14 } }];
  return { traces, layout: { xaxis, yaxis, annotations } };
}
