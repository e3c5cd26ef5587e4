// The panel that shows the chosen task of the cluster.

import { get, ifFound } from "../api.js";
import { alarm, buttons, endedFacts, facts, header, list, placeInCluster } from "../detail.js";
import { h } from "../dom.js";
import { actorName, duration, plural, whyItRunsOn } from "../format.js";
import { badge, empty } from "../parts.js";
import { link } from "../place.js";
import { findTask, nodeLink, orProblem } from "./cluster.js";

export const load = (id) => orProblem(find(id));

async function find(id) {
  const live = await findTask(id);
  return { live, ended: !live && id.includes("@") && (await ifFound(get(`cluster/history/${encodeURIComponent(id)}`))) };
}

const actorOn = (node, id, name) => h("a", { href: link({ view: "cluster", list: "actors", node, search: `#${id}` }) }, name, " ›");

export function draw(id, { live: task, ended, problem }, status) {
  if (problem) return [header(id), empty(problem)];
  if (ended) return [header(id, ended.name), facts([...endedFacts(ended, actorName), ["Node", nodeLink(ended.node)]])];
  if (!task) return [header(id), empty(status.silent_nodes ? "It has ended, or is on a node that does not answer." : "It is no longer live.")];
  return [
    header(id, task.name),
    task.state === "cancelling" && alarm("It was cancelled, and runs on", h("p", {}, whyItRunsOn("remote"))),
    facts([
      ["State", badge(task.state)],
      ["Age", duration(task.age)],
      ["Runs on", nodeLink(task.runs_on)],
      ["Called from", task.node !== task.runs_on && nodeLink(task.node)],
      ["Actor", task.actor && actorOn(task.runs_on, task.actor, `#${task.actor}`)],
      ["Parent", task.parent && task.ancestors.total === 0 && `#${task.parent} has ended, or its node did not answer`],
      ["Below it", task.descendants && plural(task.descendants, "task")],
      ["Cluster", placeInCluster(task)],
    ]),
    !status.read_only && buttons(task),
    list("Ancestors, nearest first", task.ancestors, (ancestor) => h("span.muted", {}, nodeLink(ancestor.runs_on))),
  ];
}
