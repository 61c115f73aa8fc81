// The versions that are kept, what the gate made of each, and rolling back.

import { get, post } from "../api.js";
import { el, empty, heading } from "../dom.js";
import { count, duration, moment, plural, score, sentence } from "../format.js";
import { outcome, panel } from "../panel.js";
import { trainingPanel } from "./training.js";

const COLUMNS = ["Version", "Trained", "Events", "Gate MRR", "Against", "Verdict", "Action"];
const HELD = "A rollback holds: nothing trains by itself until you train or make a later version live.";

export function models(_, signal) {
  const result = outcome();

  function activate(version) {
    if (!confirm(`Make ${version} live on every server?`)) return;
    result.run(async () => {
      await post("models/activate", { version });
      await card.refresh();
      return `${version} is live.`;
    });
  }

  const card = panel({
    title: "Versions",
    note: "The gate compares two versions on the same recent events, so figures are comparable only within a row",
    load: async () => {
      const { versions, held } = await get("models", {}, signal);
      return { versions, held };
    },
    render: ({ versions, held }) =>
      versions.length
        ? el("div", held && el("p.note", HELD), table(versions, activate))
        : empty("No versions yet. Hand-set weights serve."),
    every: 2,
    signal,
  });
  card.append(result);
  return [heading("Models", "Every training run makes a version. One of them is live."), trainingPanel(signal), card];
}

function table(versions, activate) {
  const liveSince = versions.find(({ live }) => live)?.created ?? 0;
  const rows = versions.map((version) => {
    const verb = version.created < liveSince ? "Roll back" : "Make live";
    const button = el(
      "button",
      { ariaLabel: `${verb}: ${version.version}`, onclick: () => activate(version.version) },
      verb,
    );
    const cells = [...facts(version), version.live ? el("span.badge.good", "live") : button];
    return el(
      "tr",
      cells.map((cell, column) => el("td", { style: { "--label": `"${COLUMNS[column]}"` } }, el("div", cell))),
    );
  });
  return el(
    "table",
    el(
      "thead",
      el(
        "tr",
        COLUMNS.map((name) => el("th", { scope: "col" }, name)),
      ),
    ),
    el("tbody", rows),
  );
}

function facts({ version, created, seconds, events, metrics, passed, reason }) {
  const [baseline, baselineMrr] =
    "live_mrr" in metrics ? ["The live version", metrics.live_mrr] : ["Hand-set ranker", metrics.hand_set_mrr];
  return [
    el("strong", version),
    [moment(created), el("p.note", `Took ${duration(seconds)}`)],
    count(events),
    [el("strong", score(metrics.mrr)), el("p.note", plural(metrics.events, "event"))],
    [score(baselineMrr), baselineMrr != null && el("p.note", baseline)],
    [passed ? "Passed" : "Rejected", el("p.note.reason", sentence(reason))],
  ];
}
