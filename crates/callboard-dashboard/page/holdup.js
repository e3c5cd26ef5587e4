// Says what tasks are held up by in the end.

import { h } from "./dom.js";
import { count } from "./format.js";
import { actorLink, taskLink } from "./parts.js";

export const culprit = (holdup) => [name(holdup), holdup.among_others && h("span.muted", {}, ", among others")];

function name({ kind, task }) {
  if (kind === "task") return taskLink(task);
  if (kind === "deadlock") return [h("strong.problem", {}, "A deadlock"), " around ", taskLink(task)];
  if (kind === "circle") return ["A circle of waits around ", taskLink(task)];
  if (task.wait === "group") return ["The wait for ", task.purpose];
  return [task.wait === "node" ? "The node of " : "The start of ", actorLink(task.actor)];
}

/** Tasks that each wait on the next. */
export function circle({ total, items }) {
  const arrow = h("span.muted", {}, " → ");
  return h("span.circle", {},
    items.map((task) => [taskLink(task), task.actor && [h("span.muted", {}, " on "), actorLink(task.actor)], arrow]),
    total > items.length && [`${count(total - items.length)} more`, arrow],
    h("span.muted", {}, "back to the first"));
}
