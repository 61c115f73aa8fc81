// Calls to the API. One that is refused for its key asks for another, and tries again.

import { queryOf } from "./dom.js";
import { askForKey, storedKey } from "./key.js";

const READ_MILLISECONDS = 40_000;

export function get(route, parameters, signal) {
  const within = () => AbortSignal.any([signal, AbortSignal.timeout(READ_MILLISECONDS)]);
  return call(`${route}?${queryOf(parameters)}`, () => ({ signal: within() }), false);
}

export const post = (route, body) => call(route, () => ({ method: "POST", body: JSON.stringify(body) }), true);

async function call(route, options, clicked) {
  for (;;) {
    const key = storedKey();
    const reply = await send(route, { ...options(), headers: key ? { Authorization: `Bearer ${key}` } : {} });
    const body = await reply.json().catch(() => null);
    if (reply.ok && body) return body;
    const refused = body?.code === "unauthorized" || body?.code === "forbidden";
    if (refused && (storedKey() !== key || (await askForKey(reasonFor(body, key), clicked)))) continue;
    const message = refused ? reasonFor(body, key) : (body?.message ?? `The server answered ${reply.status}.`);
    throw Object.assign(new Error(message), { status: reply.status });
  }
}

function send(route, options) {
  return fetch(`v1/${route}`, options).catch(() => {
    throw new Error("The server cannot be reached.");
  });
}

function reasonFor({ code, message }, key) {
  if (code === "forbidden") return `This key is not enough: ${message}.`;
  return key ? "The server does not know this key." : "This server needs an API key.";
}

/** The catalogue's title for each of these item IDs, or else the ID. */
export async function titlesOf(items, signal) {
  const titleOf = (item) =>
    get("items", { item }, signal).then(
      ({ title }) => title || item,
      () => item,
    );
  return new Map(await Promise.all([...new Set(items)].map(async (item) => [item, await titleOf(item)])));
}
