// One user: what they did, what they will do next, and how that changes with an event or with time.

import { get, post } from "../api.js";
import { address, bar, el, empty, heading, link } from "../dom.js";
import { plural } from "../format.js";
import { outcome, panel } from "../panel.js";
import { searchBox } from "../search.js";
import { predictionsPanel } from "./predictions.js";
import { projectionPanel } from "./projection.js";
import { atRiskPanel, riskPanel } from "./risk.js";
import { timelinePanel } from "./timeline.js";

export function user({ user }, signal) {
  const choose = (id) => (location.hash = address("user", { user: id || null }));
  const search = searchBox({ kind: "user", label: "Find a user", value: user, choose, signal });
  if (!user) {
    const lead = "Choose somebody, to see their history and what comes next.";
    return [heading("User", lead, search), el("div.columns", busiestPanel(signal), atRiskPanel(signal))];
  }
  return [heading(user, link("embeddings", { user }, "See their path on the map"), search), profile(user, signal)];
}

function profile(user, signal) {
  const result = outcome();
  const subject = { user, at: null, min_offset: 0 }; // what every panel asks about

  const send = (item, title = item) =>
    result.run(async () => {
      const { offset } = await post("events", { user, item });
      Object.assign(subject, { at: null, min_offset: offset });
      await Promise.all([predictions.refresh(), projection.refresh(), risk.refresh(), timeline.rewind()]);
      return `Stored an event on ${title}.`;
    });

  const predictions = predictionsPanel(subject, send, signal);
  const [timeline, risk] = [timelinePanel(subject, signal), riskPanel(subject, signal)];
  const projection = projectionPanel(subject, () => [predictions, risk].forEach((card) => card.refresh()), signal);
  predictions.firstChild.after(sender(send, signal), result);
  return [el("div.columns.wide-first", predictions, el("div.stack", projection, timeline)), risk];
}

function sender(send, signal) {
  const box = searchBox({
    kind: "item",
    label: "Find an item",
    choose: () => button.focus(),
    signal,
  });
  const onclick = () => (box.input.value ? send(box.input.value) : box.input.focus());
  const button = el("button.primary", { onclick }, "Send event");
  return el("div.row.sender", box, button);
}

function busiestPanel(signal) {
  function render({ users }) {
    if (!users.length) return empty("There are no users yet.");
    const row = ({ user, events }) =>
      el("li", link("user", { user }, user), bar(events / users[0].events), el("span.note", plural(events, "event")));
    return el("ol.ranked", users.map(row));
  }
  return panel({ title: "Most active", load: () => get("users/search", {}, signal), render, signal });
}
