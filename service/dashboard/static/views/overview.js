// The store's counts, and the server's traffic, accuracy and training as they happen.

import { get } from "../api.js";
import { el, figure, heading, link } from "../dom.js";
import { count, moment, plural } from "../format.js";
import { storedKey } from "../key.js";
import { panel } from "../panel.js";
import { trafficPanels } from "./traffic.js";
import { trainingPanel } from "./training.js";

export function overview(_, signal) {
  const load = () => get("status", {}, signal);
  return [
    heading("Overview", "What this server is taking in, and how well it predicts it."),
    panel({
      kind: "section.summary",
      load,
      render: (status) => [counts(status), !status.events && welcome()],
      every: 2,
      signal,
    }),
    el("div.columns", trafficPanels(signal), trainingPanel(signal)),
  ];
}

function counts({ events, users, items, model, clock, untrained_events, rebuilding }) {
  const since = model ? `${plural(untrained_events, "event")} since training` : "Hand-set weights serve";
  return el(
    "dl.card.figures",
    figure("Events", count(events), clock ? `Up to ${moment(clock)}` : null),
    figure("Users", count(users), link("user", {}, "Look one up")),
    figure("Items", count(items), link("embeddings", {}, "See the map")),
    figure("Model", model ?? "Untrained", rebuilding ? "Rebuilding its state" : since),
  );
}

function welcome() {
  const url = new URL("v1", location.href).href;
  const key = storedKey() ? ` -H "Authorization: Bearer $NEXTEDGE_API_KEY"` : "";
  const commands = `curl${key} '${url}/events' -d '{"user": "ada", "item": "tent"}'\ncurl${key} '${url}/predict?user=ada'`;
  return el(
    "div.card.welcome",
    el("h2", "Send your first event"),
    el("p.note", "The store is empty. Predictions start with the first event, and this page follows by itself."),
    el("pre", { tabIndex: 0 }, commands),
    el("p.note", "To load a history instead, run ", el("code", "nextedge import FILE"), "."),
  );
}
