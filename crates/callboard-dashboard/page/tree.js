// A tree of tasks that loads only what is unfolded. That is kept in the place, as `open=ID:OFFSET,…`.

import { getPage } from "./api.js";
import { h } from "./dom.js";
import { PAGE, pager } from "./parts.js";
import { adjust, place, rewrite } from "./place.js";

const CHILDREN = 20;

/** The offset of the children that are shown, by the id of each unfolded task. */
function unfolded({ open }) {
  const entries = open?.split(",").map((entry) => entry.split(":")) ?? [];
  return new Map(entries.map(([id, offset]) => [id, Number(offset) || 0]));
}

const encode = (unfolded) => [...unfolded].map(([id, offset]) => (offset ? `${id}:${offset}` : id)).join();

/** A node's name, which is part of an id in a cluster, may have a comma or a colon. */
const keyOf = (task) => encodeURIComponent(task.id);

const holds = (page, id) => page.items.some((task) => task.id === id || (task.branch && holds(task.branch, id)));

export class Tree {
  #route;
  #find;
  #row;

  /**
   * `route` lists the children of a `parent`, `find(id)` gives a task with its ancestors, if it is live, and
   * `row(task, depth, fold)` draws one.
   */
  constructor(route, find, row) {
    this.#route = route;
    this.#find = find;
    this.#row = row;
  }

  /** Unfolds down to a task that has just been chosen, which changes `at`. `previous` is what is on the page. */
  async load(at, previous) {
    const page = await this.#level(at);
    const isNew = at.task && at.task !== at.parent && !(previous?.at.task === at.task && previous.data.isTree);
    const task = isNew && !holds(page, at.task) && (await this.#find(at.task));
    if (!task || place().task !== at.task) return page;

    const line = [task, ...task.ancestors.items];
    const top = line.find((task) => task.parent === at.parent) ?? line.at(-1);
    const open = unfolded(at);
    for (let below = 0; line[below] !== top; below++) {
      open.set(keyOf(line[below + 1]), line[below].position - (line[below].position % CHILDREN));
    }
    const isRoot = top === line.at(-1) && task.ancestors.total === task.ancestors.items.length;
    const changes = { task: task.id, parent: isRoot ? null : top.parent, offset: top.position - (top.position % PAGE) || null, open: encode(open) };
    rewrite(changes);
    return this.#level(Object.assign(at, changes));
  }

  rows(page, depth = 0) {
    return page.items.flatMap((task) => this.#branch(task, depth));
  }

  async #level(at) {
    const page = await getPage(this.#route, { parent: at.parent, offset: at.offset });
    return { ...(await this.#withBranches(page, unfolded(at))), isTree: true };
  }

  /** Gives each unfolded task of `page` its `branch`. */
  async #withBranches(page, open) {
    await Promise.all(page.items.filter((task) => task.children && open.has(keyOf(task))).map(async (task) => {
      const children = await getPage(this.#route, { parent: task.id, offset: open.get(keyOf(task)), limit: CHILDREN });
      task.branch = await this.#withBranches(children, open);
    }));
    return page;
  }

  #branch(task, depth) {
    const turnTo = (offset) => {
      const open = unfolded(place());
      offset == null ? open.delete(keyOf(task)) : open.set(keyOf(task), offset);
      adjust({ open: encode(open) });
    };
    const isOpen = Boolean(task.branch);
    const fold = task.children
      ? h("button.fold", { "aria-expanded": String(isOpen), "aria-label": `Children of ${task.name}`, onclick: () => turnTo(isOpen ? null : 0) })
      : h("span.fold", {});
    const row = this.#row(task, depth, fold);
    if (!isOpen) return [row];
    const buttons = pager(task.branch, turnTo, CHILDREN);
    return [
      row,
      ...this.rows(task.branch, depth + 1),
      buttons && h("tr", { key: `pages of ${task.id}` }, h("td", { colspan: 6 }, h("div.branch", { "--depth": depth + 2 }, buttons))),
    ];
  }
}
