// The live actors, with their load and their crashes.

import { killActor, stopActor } from "../actions.js";
import { getPage } from "../api.js";
import { h } from "../dom.js";
import { actorName, ago, count, crashText, plural } from "../format.js";
import { badge, cell, footer, menu, meter, named, numberCell, searchBox, table } from "../parts.js";
import { link } from "../place.js";

const ORDERS = [["", "Oldest first"], ["queue", "Longest queue first"], ["restarts", "Most restarts first"]];

export const title = "Actors";
export const load = ({ search, sort, offset }) => getPage("actors", { search, sort, offset });

export function draw(page, at, { read_only }) {
  const headings = ["Actor", "Type", "State", ">Queue", "Slots in use", ">Restarts", "Last crash", ""];
  const rows = page.items.map((actor) => row(actor, read_only));
  return [
    h("div.bar", {}, searchBox("Search by name, type or id"), menu("sort", "Order", ORDERS), h("span.muted.push", {}, plural(page.total, "actor"))),
    h("section.card", {}, table(headings, rows, at.search ? "No live actor matches." : "No actor is alive."), footer(page)),
  ];
}

function row(actor, isReadOnly) {
  const { id, pending_calls, max_pending_calls, last_crash } = actor;
  const button = (label, act) =>
    h("button.danger", { "aria-label": `${label} ${actorName(actor)}`, onclick: () => act(actor) }, `${label}…`);
  return h("tr", { key: id },
    cell(h("div.branch", { "--depth": actor.pool ? 1 : 0 },
      h("span.task", {}, named(actorName(actor), link({ view: "tasks", actor: id })), h("span.id", {}, `#${id}`)))),
    h("td.muted", { title: actor.type_name }, actor.members != null && `pool of ${count(actor.members)} `, actor.type_name),
    cell(badge(actor.state)),
    numberCell(count(pending_calls), max_pending_calls != null && h("span.muted", {}, ` of ${count(max_pending_calls)}`)),
    cell(slots(actor)),
    numberCell(count(actor.restarts)),
    h("td.prose", {}, last_crash ? [h("span.muted", {}, `${ago(last_crash.ago)}: `), h("span.problem", {}, crashText(last_crash))] : "–"),
    numberCell(!isReadOnly && [button("Stop", stopActor), button("Kill", killActor)]));
}

function slots({ running, limit, full, remote }) {
  if (remote) return h("span.muted", {}, `${count(running)} sent to its node`);
  return full ? meter(1, 1, "full", `full: ${count(running)} running`) : meter(running, limit, "running");
}
