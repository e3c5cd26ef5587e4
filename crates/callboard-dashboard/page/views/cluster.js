// The cluster's nodes, and below them its task tree, its actors or its history.

import { Refusal, get, getPage, ifFound } from "../api.js";
import { h } from "../dom.js";
import { actorName, ago, count, duration, plural } from "../format.js";
import { badge, card, cell, chip, empty, footer, named, numberCell, pager, searchBox, stateMenu, table, taskLink, taskRow } from "../parts.js";
import { adjust, link, linkWith } from "../place.js";
import { Tree } from "../tree.js";
import * as history from "./history.js";

const NODES = 8;
const FATES = {
  died: (when) => `It stopped responding ${when}, and the cluster has given it up.`,
  left: (when) => `It left in good order ${when}.`,
  gone: (when) => `It went ${when}, with no sign of trouble before.`,
};

export const findTask = (id) => ifFound(get(`cluster/tasks/${encodeURIComponent(id)}`));
const tree = new Tree("cluster/tasks", findTask, row);

const isFiltered = ({ search, state, node }) => Boolean(search?.trim() || state || node);

export const title = "Cluster";

export async function load(at, previous, isStill) {
  const [nodes, page] = await Promise.all([
    getPage("cluster/nodes", { offset: at.nodes, limit: NODES }),
    loadListing(at, previous, isStill),
  ].map(orProblem));
  return { ...page, nodes };
}

function loadListing(at, previous, isStill) {
  const { list, search, state, node, offset } = at;
  if (list === "actors") return getPage("cluster/actors", { search, node, offset });
  if (list === "history") return history.loadFrom("cluster/history", at, previous?.data.listing, isStill);
  return isFiltered(at) ? getPage("cluster/tasks", { search, state, runs_on: node, offset }) : tree.load(at, previous);
}

/** Trouble in the cluster is told where its listing would be. The program itself is fine. */
export async function orProblem(request) {
  try {
    return await request;
  } catch (error) {
    if (!(error instanceof Refusal) || [401, 409].includes(error.status)) throw error;
    return { problem: `${error.message[0].toUpperCase()}${error.message.slice(1)}.` };
  }
}

export function draw({ nodes, ...listing }, at, status) {
  if (!status.node) {
    return card("This dashboard shows no cluster", null, empty("To see one here, give its node to DashboardOptions::cluster, with the feature “cluster”."));
  }
  if (nodes.problem && listing.problem) return card("The cluster cannot be shown", "the other views still show this node", empty(nodes.problem));
  const stale = Math.max(nodes.stale ?? 0, listing.stale ?? 0);
  const tab = (label, list) => h("a", {
    href: link({ view: "cluster", list, node: at.node, nodes: at.nodes }),
    "aria-label": `The cluster’s ${label.toLowerCase()}`, "aria-current": at.list === list && "true",
  }, label);
  const { controls, summary, rows } = LISTS.get(at.list) ?? LISTS.get("tasks");
  return [
    h("div", { id: "nodes" }, nodesCard(nodes, status)),
    h("div.bar", {},
      h("span.tabs", {}, tab("Tasks"), tab("Actors", "actors"), tab("History", "history")),
      controls(),
      chip("node", `On ${at.node}`),
      chip("parent", `Children of #${at.parent}`),
      h("span.muted.push", {}, !listing.problem && summary(listing, at))),
    h("section.card", { id: "listing" }, listing.problem ? empty(listing.problem) : [rows(listing, at), footer(listing)]),
    stale > 0 && h("p.notice", {}, `The cluster is slow to answer. This is from ${ago(stale)}.`),
  ];
}

const LISTS = new Map(Object.entries({
  tasks: {
    controls: () => [searchBox("Search by name or id"), stateMenu()],
    summary: ({ total }, at) => (isFiltered(at) ? `${count(total)} found` : plural(total, at.parent ? "task" : "tree")),
    rows: tasksTable,
  },
  actors: { controls: () => searchBox("Search by name, type or id"), summary: ({ total }) => plural(total, "actor"), rows: actorsTable },
  history: { ...history, rows: (page, at) => history.endedTable(page, at, "Node", (task) => nodeLink(task.node)) },
}));

function nodesCard(page, status) {
  if (page.problem) return card("Nodes", null, empty(page.problem));
  const some = ({ total, items }, format) =>
    [...items.map(format), total > items.length && `${count(total - items.length)} more`].filter(Boolean).join(", ") || "–";
  const row = (node) => h("tr", { key: node.name },
    cell(h("span.task", {}, nodeLink(node.name), node.name === status.node && h("span.id", {}, "this node"))),
    cell(badge(!node.responding ? "not_responding" : node.leaving ? "leaving" : "responding")),
    numberCell(node.responding ? count(node.actors) : "–"),
    h("td.prose", {}, some(node.free_resources, ({ name, amount }) => `${count(amount)} ${name}`)),
    h("td.prose.muted", {}, some(node.builds, String)));
  const departure = ({ name, fate, ago: seconds, back }) => h("tr", { key: `${fate} ${name}` },
    cell(h("span.name", { title: name, dir: "auto" }, name)),
    cell(badge(fate)),
    h("td.prose", { colspan: 3, class: fate === "died" && !back && "problem" }, FATES[fate](ago(seconds)), back && " A node of that name has joined since."));
  const { departures } = page;
  const buttons = pager(page, (nodes) => adjust({ nodes }), NODES);
  return card("Nodes",
    [`${count(page.total)} in the cluster`,
      page.silent > 0 && h("span.problem", {}, `, ${count(page.silent)} silent, whose work may be missing below`)],
    table(["Node", "State", ">Placed actors", "Free resources", "Types it builds"], [...page.items.map(row), ...departures.items.map(departure)], "No node is listed."),
    departures.total > departures.items.length && h("footer.muted", {}, `and ${count(departures.total - departures.items.length)} more that have gone`),
    buttons && h("footer", {}, buttons));
}

/** Narrows the listing to what runs on a node. */
export const nodeLink = (node) => h("span.node", {}, named(node, linkWith({ node, offset: null, parent: null })));

function tasksTable(page, at) {
  const isFlat = isFiltered(at);
  const rows = isFlat ? page.items.map((task) => row(task)) : tree.rows(page);
  return table(["Task", "State", "Runs on", "Called from", ">Below", ">Age"], rows, isFlat ? "No live task matches." : "No task is live.");
}

function row(task, depth = 0, fold = null) {
  return taskRow(task,
    cell(h("div.branch", { "--depth": depth }, fold, taskLink(task))),
    cell(badge(task.state)),
    cell(nodeLink(task.runs_on)),
    h("td.muted", {}, task.node === task.runs_on ? "–" : nodeLink(task.node)),
    numberCell(task.descendants ? count(task.descendants) : "–"),
    numberCell(duration(task.age)));
}

function actorsTable(page, at) {
  const row = (actor) => h("tr", { key: actor.id && `${actor.id}@${actor.node}` },
    cell(h("span.task", {}, h("span.name", { title: actorName(actor), dir: "auto" }, actorName(actor)), actor.id && h("span.id", {}, `#${actor.id}`))),
    h("td.muted", {}, actor.type_name),
    cell(badge(actor.state)),
    cell(actor.node ? nodeLink(actor.node) : h("span.muted", {}, "none yet")),
    numberCell(count(actor.pending_calls)),
    numberCell(count(actor.restarts)));
  return table(["Actor", "Type", "State", "Node", ">Queue", ">Restarts"], page.items.map(row), isFiltered(at) ? "No live actor matches." : "No actor is alive.");
}
