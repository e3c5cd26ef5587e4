// The live tasks: a tree that loads only what is unfolded, or a flat list of what matches.

import { get, getPage, ifFound } from "../api.js";
import { h } from "../dom.js";
import { count, duration, plural, wait } from "../format.js";
import { actorLink, badge, cell, chip, footer, numberCell, proseCell, searchBox, stateMenu, table, taskLink, taskRow } from "../parts.js";
import { Tree } from "../tree.js";

const find = async (id) => /^\d+$/.test(id) && (await ifFound(get(`tasks/${id}`)))?.live;
const tree = new Tree("tasks", find, row);

const isFiltered = ({ search, state, actor }) => Boolean(search?.trim() || state || actor);

export const title = "Tasks";

export function load(at, previous) {
  const { parent, search, state, actor, offset } = at;
  return isFiltered(at) ? getPage("tasks", { parent, search, state, actor, offset }) : tree.load(at, previous);
}

export function draw(page, at) {
  const isFlat = isFiltered(at);
  const rows = isFlat ? page.items.map((task) => row(task)) : tree.rows(page);
  const whenEmpty = isFlat || at.parent ? "No live task matches." : "No task is live.";
  return [
    h("div.bar", {},
      searchBox("Search by name, actor or id"),
      stateMenu(),
      chip("actor", `On actor #${at.actor}`),
      chip("parent", `Children of #${at.parent}`),
      h("span.muted.push", {}, isFlat ? `${count(page.total)} found, oldest first` : plural(page.total, at.parent ? "task" : "tree"))),
    h("section.card", {}, table(["Task", "State", "Actor", "Waits on", ">Below", ">Age"], rows, whenEmpty), footer(page)),
  ];
}

function row(task, depth = 0, fold = null) {
  return taskRow(task,
    cell(h("div.branch", { "--depth": depth }, fold, taskLink(task))),
    cell(badge(task.state)),
    cell(actorLink(task.actor)),
    proseCell(task.blocker ? blockers(task) : wait(task)),
    numberCell(task.descendants ? count(task.descendants) : "–"),
    numberCell(duration(task.age)));
}

const blockers = (task) => [
  task.wait === "slot" && h("span.muted", {}, "the slot of "),
  taskLink(task.blocker),
  task.blockers > 1 && h("span.muted", {}, ` and ${count(task.blockers - 1)} more`),
  task.wait === "group" && h("span.muted", { title: task.purpose }, ", in their group"),
];
