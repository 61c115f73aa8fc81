// Early warning: one user's risks, and the users most at risk.

import { get } from "../api.js";
import { bar, el, empty, figure, link } from "../dom.js";
import { duration, percent, sentence } from "../format.js";
import { panel } from "../panel.js";

const KINDS = {
  churn: { name: "Churn", meaning: ({ churn_days }) => `The chance of no event for ${duration(86_400 * churn_days)}` },
  state_change: { name: "State change", meaning: () => "The chance of what your labels mark, such as a ban" },
};

export function riskPanel(subject, signal) {
  function render(risk) {
    const figures = Object.entries(KINDS).map(([kind, { name, meaning }]) =>
      figure(name, percent(risk[kind]), risk[kind] == null ? sentence(risk.reasons[kind]) : meaning(risk)),
    );
    return el("dl.figures", figures);
  }
  return panel({ title: "Risk", load: () => get("risk", subject, signal), render, signal });
}

export function atRiskPanel(signal) {
  function render(risk) {
    if (!risk.users.length) return empty(sentence(risk.reasons[risk.by] ?? "there is nobody to list"));
    const row = ({ user, [risk.by]: chance }) =>
      el("li", link("user", { user }, user), bar(chance), el("span.note", percent(chance)));
    return [el("ol.ranked", risk.users.map(row)), el("p.note.caption", KINDS[risk.by].meaning(risk))];
  }
  return panel({ title: "Most at risk", load: () => get("risk", {}, signal), render, signal });
}
