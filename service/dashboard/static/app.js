// Shows the page that the address names, as in #user?user=alice.

import { el } from "./dom.js";
import { offerKeyChange } from "./key.js";
import { offerThemes } from "./theme.js";
import { embeddings } from "./views/embeddings.js";
import { models } from "./views/models.js";
import { overview } from "./views/overview.js";
import { user } from "./views/user.js";

const PAGES = new Map(Object.entries({ overview, user, embeddings, models }));
const main = document.querySelector("main");
let visit = new AbortController();

// A page takes the address's parameters, and a signal that ends its requests and timers when it is left.
function show() {
  const [named, query] = location.hash.slice(1).split(/\?(.*)/s);
  const name = PAGES.has(named) ? named : "overview";
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.hash === `#${name}` ? "page" : null;
    if (tab.ariaCurrent) document.title = `${tab.textContent} · nextedge`;
  }
  visit.abort();
  visit = new AbortController();
  const parameters = Object.fromEntries(new URLSearchParams(query));
  main.replaceChildren(el("div.page", PAGES.get(name)(parameters, visit.signal)));
}

addEventListener("hashchange", () => {
  show();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
offerThemes(document.querySelector("#theme"));
offerKeyChange(document.querySelector("#change-key"), show);
show();
