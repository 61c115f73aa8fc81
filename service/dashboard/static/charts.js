// Plotly charts in the page's colours. Plotly reads markup in its labels, so an ID or a title is never one.

import { el, fill } from "./dom.js";
import { colour } from "./theme.js";

let loading;

// It is large, so pages show their numbers first and their charts when it has arrived.
function plotly() {
  loading ??= new Promise((resolve, reject) => {
    const onerror = () => {
      loading = null;
      reject(new Error("The chart library could not be loaded."));
    };
    document.head.append(el("script", { src: "static/plotly.js", onload: () => resolve(window.Plotly), onerror }));
  });
  return loading;
}

function themed({ xaxis, yaxis, ...layout }) {
  const axis = { fixedrange: true, zeroline: false, automargin: true, gridcolor: colour("line"), ticklabelstandoff: 6 };
  return {
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: colour("muted") },
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("line"), font: { color: colour("ink") } },
    margin: { t: 6, r: 6, b: 6, l: 6 },
    showlegend: false,
    hovermode: "x unified",
    xaxis: { ...axis, showgrid: false, spikecolor: colour("muted"), spikethickness: -1, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    ...layout,
  };
}

/** `draw(describe)` takes a function that returns { traces, layout }, and calls it again on a new theme or size. */
export function chart(label, signal, { kind = "div.chart", events = {} } = {}) {
  const node = el(kind, { role: "img", ariaLabel: label });
  let describe;

  async function redraw() {
    if (!describe) return;
    const Plotly = await plotly().catch((error) => void fill(node, el("p.empty", error.message)));
    if (!Plotly || signal.aborted || !node.clientWidth) return;
    const isNew = !node.data;
    if (isNew) fill(node);
    const { traces, layout } = describe();
    const size = { width: node.clientWidth, height: node.clientHeight };
    Plotly.react(node, traces, themed({ ...layout, ...size }), { displayModeBar: false, showTips: false });
    if (isNew) Object.entries(events).forEach(([name, handler]) => node.on(`plotly_${name}`, handler));
  }

  const observer = new ResizeObserver(redraw);
  observer.observe(node);
  addEventListener("themechange", redraw, { signal });
  signal.addEventListener("abort", () => {
    observer.disconnect();
    window.Plotly?.purge(node);
  });
  return Object.assign(node, {
    draw(description) {
      describe = description;
      redraw();
    },
  });
}

export const swatch = (tint) => el("span.swatch", { style: { "--tint": `var(--${tint})` } });

export const legend = (entries) =>
  el(
    "ul.legend",
    entries.map(({ name, tint }) => el("li", swatch(tint), name)),
  );
