// The latest training run, and the button that asks for another.

import { get, post } from "../api.js";
import { el, empty, figure } from "../dom.js";
import { duration, moment, percent, sentence } from "../format.js";
import { outcome, panel } from "../panel.js";

const TONES = { succeeded: "good", running: "busy", queued: "busy", failed: "bad", rejected: "bad" };

export function trainingPanel(signal) {
  const result = outcome();
  async function train() {
    await post("train");
    await card.refresh();
    return "";
  }
  const card = panel({
    title: "Training",
    note: "A new version goes live unless it is significantly worse on recent events",
    controls: el("button", { onclick: () => result.run(train) }, "Train now"),
    load: () => get("train", {}, signal),
    render: describe,
    every: 1,
    signal,
  });
  card.append(result);
  return card;
}

function describe({ state, stage, done, message, version, started, updated }) {
  if (state === "idle") return empty("No training has run yet.");
  const running = state === "running";
  return el(
    "div.stack",
    el(
      "p.row",
      el(`span.badge.${TONES[state] ?? "plain"}`, state),
      running && `${stage ?? "Starting"}, ${percent(done)}`,
    ),
    running && el("progress", { value: done, ariaLabel: "Progress of this stage" }),
    state === "queued" && el("progress", { ariaLabel: "Waiting for a trainer" }),
    message && el("p", sentence(message)),
    started &&
      el(
        "dl.figures.small",
        version && figure("Version", version),
        figure(running ? "Running for" : "Took", duration(updated - started), `From ${moment(started)}`),
      ),
  );
}
