// The stored actors: how their commits and their outboxes are doing, and which keys are live.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count, duration, plural } from "../format.js";
import { card, cell, footer, named, numberCell, searchBox, table } from "../parts.js";
import { link } from "../place.js";

/** Where the program stops counting letters. */
const MOST = 1000;

export const title = "Stores";
export const load = ({ search, offset }) => get("stores", { search, offset });

export function draw({ types, keys }, at) {
  const headings = ["Type", ">Live keys", ">Committing", ">Commit p50", ">Commit p99", ">Letters due", ">Oldest", ">Timers", ">Dead letters"];
  return [
    card("Types", "Times are of their store’s latest 1,024 commits.", table(headings, types.items.map(typeRow), "No stored actor is in use.")),
    h("div.bar", { key: "search" }, searchBox("Search by key"), h("span.muted.push", {}, plural(keys.total, "live key"))),
    h("section.card", { key: "keys" },
      table(["Key", "Type"], keys.items.map(keyRow), at.search ? "No live key matches." : "No key is live."),
      footer(keys)),
  ];
}

function typeRow({ name, live_keys, committing, commit_p50, commit_p99, backlog, error }, index) {
  const letters = (number) => count(number) + (number >= MOST ? "+" : "");
  const waiting = backlog && [letters(backlog.due), duration(backlog.oldest), letters(backlog.timers), letters(backlog.dead)];
  return h("tr", { key: index },
    cell(h("span.name", { title: name }, name)),
    [count(live_keys), count(committing), duration(commit_p50), duration(commit_p99), ...(waiting ?? [])].map((text) => numberCell(text)),
    error && h("td.prose.problem", { colspan: 4 }, error));
}

const keyRow = ({ type_name, key }, index) =>
  h("tr", { key: index }, cell(named(key, link({ view: "actors", search: key }))), h("td.muted", {}, type_name));
