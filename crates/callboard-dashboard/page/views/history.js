// The tasks that have ended, newest first.

import { getPage } from "../api.js";
import { h } from "../dom.js";
import { ago, cause, duration, plural } from "../format.js";
import { actorLink, badge, cell, footer, menu, numberCell, searchBox, table, taskLink, taskRow } from "../parts.js";
import { rewrite } from "../place.js";
import { warn } from "../toast.js";

const OUTCOMES = [["", "Any outcome"], ...["finished", "failed", "cancelled"].map((state) => [state, state])];

export const title = "History";
export const load = (at, previous, isStill) => loadFrom("history", at, previous?.data.listing, isStill);

/** Only the first page moves on. The others are pages of the `listing` that it showed, which the program keeps. */
export async function loadFrom(route, { search, state, node, offset }, listing, isStill) {
  const ask = (listing, offset) => getPage(route, { search, state, node, offset, listing });
  try {
    return await ask((isStill || offset > 0 ? listing : null) ?? "new", offset);
  } catch (error) {
    if (error.status !== 410) throw error;
    warn("That copy of the history is no longer kept. This is the newest.");
    rewrite({ offset: null });
    return ask("new");
  }
}

export function draw(page, at) {
  return [
    h("div.bar", {}, controls(), h("span.muted.push", {}, summary(page))),
    h("section.card", {}, endedTable(page, at, "Actor", (task) => actorLink(task.actor)), footer(page)),
  ];
}

export const controls = () => [searchBox("Search by name, actor or id"), menu("state", "Outcome", OUTCOMES)];
export const summary = (page) => [plural(page.total, "task"), page.age >= 2 && `, as of ${ago(page.age)}`];

/** `where` gives what stands under `heading`. */
export function endedTable(page, at, heading, where) {
  const whenEmpty = at.search || at.state || at.node ? "No task in the history matches." : "No task has ended yet.";
  return table(["Task", "Outcome", heading, ">Queued", ">Ran", "Cause", ">Ended"], page.items.map((task) => row(task, where)), whenEmpty);
}

/** A deadline is named by the cause already. */
const canceller = (task) => task.error === "cancelled" && h("span.muted", {}, ` (by ${task.cancelled_by})`);

const row = (task, where) => taskRow(task,
  cell(taskLink(task)),
  cell(badge(task.state)),
  cell(where(task)),
  numberCell(duration(task.queued)),
  numberCell(duration(task.running)),
  h("td.prose", {}, cause(task) || "–", canceller(task)),
  numberCell(ago(task.ago)));
