// The panel that shows the chosen task.

import { cancelTask, forceTask, killActor } from "./actions.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { ago, cause, count, duration, plural, wait, whyItRunsOn } from "./format.js";
import { circle, culprit } from "./holdup.js";
import { actorLink, badge, empty, taskLink } from "./parts.js";
import { adjust, link } from "./place.js";

export async function load(id) {
  try {
    return await get(`tasks/${encodeURIComponent(id)}`);
  } catch (error) {
    if ([400, 404].includes(error.status)) return {};
    throw error;
  }
}

/** Hands the focus back to the task's row, so that the keyboard goes on from there. */
export function close() {
  document.querySelector("tr.chosen a")?.focus();
  adjust({ task: null });
}

export function draw(id, { live, ended }, status) {
  if (!live && !ended) return [header(id), empty("It is not live, and not in the history.")];
  return [
    header(id, (live ?? ended).name),
    live && !ended && alarms(live, status),
    facts(ended ? endedFacts(ended, actorLink) : liveFacts(live, status)),
    live && [!status.read_only && buttons(live), relatives(live)],
  ];
}

function alarms(task, status) {
  const remedy = task.actor
    ? h("button.danger", { onclick: () => killActor(task.actor) }, "Kill its actor…")
    : h("button.danger", { onclick: () => forceTask(task) }, "Force it…");
  const [title, advice] = task.holdup?.kind === "deadlock"
    ? ["It is in a deadlock", "Each waits on the next. Cancelling one of them ends that."]
    : ["It is in a circle of waits", "The deadlock detector has let it stand, since one of them may also wait for something else."];
  return [
    task.in_circle && alarm(title, h("p", {}, circle(task.holdup.circle)), h("p", {}, advice)),
    task.cancelled && task.wait !== "nothing" &&
      alarm("It was cancelled, and runs on", h("p", {}, whyItRunsOn(task.protection, task)), !status.read_only && remedy),
  ];
}

export const alarm = (title, ...content) => h("section.alarm", { key: title }, h("strong", {}, title), content);

export function header(id, name = "Task") {
  return h("div.bar", {},
    h("h2", {}, name, h("span.id", {}, `#${id}`)),
    h("button", { "aria-keyshortcuts": "Escape", onclick: close }, "Close"));
}

/** Pairs of a term and its value. Those with no value are left out. */
export function facts(pairs) {
  return h("dl", {}, pairs.filter(([, value]) => value).map(([term, value]) => [h("dt", {}, term), h("dd", {}, value)]));
}

export const placeInCluster = (task) => h("a.action", { href: link({ view: "cluster", task: task.id }) }, "Show in the cluster’s tree");

const liveFacts = (task, status) => [
  ["State", badge(task.state)],
  ["Actor", task.actor && actorLink(task.actor)],
  ["Age", duration(task.age)],
  ["Running for", task.running != null && duration(task.running)],
  ["Waits on", task.wait !== "tasks" && wait(task)],
  ["Holds up", task.holds_up && plural(task.holds_up, "task")],
  ["Deadline", task.deadline_in == null ? "none" : task.deadline_in ? `in ${duration(task.deadline_in)}` : "passed"],
  ["Shielded", task.shielded && "no cancel from above reaches it"],
  ["Below it", task.descendants && h("a", { href: link({ view: "tasks", parent: task.id, task: task.id }) }, plural(task.descendants, "task"), " ›")],
  ["Cluster", status.node && placeInCluster(task)],
];

export const endedFacts = (task, actorLink) => [
  ["State", badge(task.state)],
  ["Actor", task.actor && actorLink(task.actor)],
  ["Parent", task.parent && taskLink({ id: task.parent, name: "Task" })],
  ["Ended", ago(task.ago)],
  ["Queued for", duration(task.queued)],
  ["Ran for", task.running == null ? "it never started" : duration(task.running)],
  ["Cause", cause(task)],
  ["Cancelled by", task.cancelled_by],
];

export function buttons(task) {
  return h("div.bar", {},
    h("button.danger", { disabled: task.wait === "nothing", onclick: () => cancelTask(task, false) }, "Cancel alone…"),
    h("button.danger", { onclick: () => cancelTask(task, true) }, "Cancel with subtree…"));
}

function relatives({ holdup, in_circle, waits_on, ancestors, wait }) {
  const isDirect = holdup?.kind === "task" ? waits_on.total === 1 && waits_on.items[0].id === holdup.task.id : waits_on.total === 0;
  return [
    holdup && !in_circle && !isDirect && h("section", { key: "culprit", id: "culprit" },
      h("h3", {}, "In the end, held up by"),
      h("p", {}, culprit(holdup)),
      holdup.circle && h("p", {}, circle(holdup.circle))),
    list(wait === "slot" ? "Queued behind" : "Waits on", waits_on),
    list("Ancestors, nearest first", ancestors),
  ];
}

export function list(title, { total, items }, note = (task) => badge(task.state)) {
  const item = (task) => h("li", { key: task.id }, taskLink(task), note(task));
  return total > 0 && h("section", { key: title },
    h("h3", {}, title),
    h("ol", {}, items.map(item)),
    total > items.length && h("p.muted", {}, `and ${count(total - items.length)} more`));
}
