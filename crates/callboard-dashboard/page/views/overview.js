// The first thing to look at: what holds the program up, and then its rates and what has gone wrong.

import { get } from "../api.js";
import { h } from "../dom.js";
import { ago, cause, count, crashText, duration, plural, rate, wait } from "../format.js";
import { circle, culprit } from "../holdup.js";
import { actorLink, badge, card, cell, numberCell, proseCell, table, taskLink, taskRow } from "../parts.js";
import { adjust, link, place } from "../place.js";

const ALARM_SECONDS = 300;
/** A task this old that holds others up has its age in red. */
const SUSPECT_SECONDS = 10;

export const title = "Overview";
export const load = ({ limit }) => get("overview", { limit });

export function draw(data) {
  const series = (field) => data.samples.map((sample) => sample[field]);
  const latest = data.samples.at(-1) ?? {};
  return [
    card("What holds the program up", "where waiting ends, with all that waits behind it", holdups(data.holdups), more(data.holdups)),
    data.deadlocks.total > 0 && deadlocks(data.deadlocks),
    h("div.grid", {},
      tile("Live tasks", count(data.tasks), plural(data.actors, "live actor"), Object.entries(data.states).map(share)),
      tile("Tasks a second", rate(latest.rate), `${rate(data.finished + data.failed + data.cancelled)} in all`, chart(series("rate"), "running", rate)),
      tile("Latency, 99%", duration(latest.p99), `median ${duration(latest.p50)}`, chart(series("p99"), "queued", duration)),
      tile("Failures a second", rate(latest.failure_rate), `${rate(data.failed)} in all`, chart(series("failure_rate"), "failed", rate))),
    data.crashes.total > 0 &&
      card("Recent crashes", "the latest of each actor", table(["Actor", "What happened", ">Times", ">When"], data.crashes.items.map(crash)), more(data.crashes)),
    card("Recent failures", "and missed deadlines, the latest of each kind",
      table(["Task", "Cause", ">Times", ">When"], data.failures.items.map(failure), "Nothing has failed."), more(data.failures)),
    card("Oldest calls", "that wait on no other task", oldest(data.oldest_calls, "No call is under way."), more(data.oldest_calls)),
    card("Oldest plain tasks", "that wait on no other task", oldest(data.oldest_tasks, "No plain task is under way."), more(data.oldest_tasks)),
  ];
}

/** Says what a list leaves out, and makes all the lists longer or shorter. */
function more({ total, items }) {
  const isLong = Boolean(place().limit);
  return (total > items.length || (isLong && total > 5)) && h("footer.bar.muted", {},
    total > items.length && `and ${count(total - items.length)} more`,
    total > items.length && items.length < 500 && h("button.push", { onclick: () => adjust({ limit: isLong ? 500 : 50 }) }, "Show more"),
    isLong && h("button", { onclick: () => adjust({ limit: null }) }, "Show fewer"));
}

const unusual = (task) => task.state !== "running" && [" ", badge(task.state)];

function holdups({ items }) {
  const row = (holdup) => {
    const { kind, task, holds_up, alike } = holdup;
    const others = alike > 0 && h("a.action.small", { href: link({ view: "tasks", actor: (task.actor.pool ?? task.actor).id }) }, ` and ${count(alike)} alike`);
    const why = holdup.circle ? "each other" : kind === "task" ? wait(task) : ["first awaited by ", taskLink(task)];
    return taskRow(task,
      proseCell(culprit(holdup), kind === "task" && unusual(task), others), cell(actorLink(task.actor)), proseCell(why),
      numberCell(h("strong", {}, plural(holds_up, "task"))),
      numberCell(h("span", { class: task.age > SUSPECT_SECONDS && "problem" }, duration(task.age))));
  };
  return h("div.steady", { id: "holdups" },
    table(["Culprit", "Actor", "Waits on", ">Holds up", ">Age"], items.map(row), "Nothing: no task is waiting for another."));
}

const share = ([state, tasks]) =>
  h("p", {}, h("a.bar", { href: link({ view: "tasks", state }) }, badge(state), h("span.push", {}, count(tasks))));

function tile(label, figure, note, below) {
  return h("section.card.tile", {}, h("h2", {}, label), h("strong", {}, figure), h("p.muted.small", {}, note), below);
}

function chart(values, tone, format) {
  const peak = Math.max(0, ...values);
  const x = (index) => (100 * index) / Math.max(1, values.length - 1);
  const line = values.map((value, index) => `${x(index)},${40 - (38 * (value ?? 0)) / (peak || 1)}`).join(" ");
  const summary = `last ${values.length} s, peak ${format(peak)}`;
  return values.length > 1 && [
    h("svg.spark", { viewBox: "0 0 100 40", preserveAspectRatio: "none", "data-tone": tone, "aria-hidden": "true" },
      h("path.area", { d: `M0,40 ${line} 100,40` }),
      h("path", { d: `M${line}` })),
    h("p.muted.small", {}, summary),
  ];
}

function oldest({ items }, whenEmpty) {
  const row = (task) => taskRow(task,
    proseCell(taskLink(task), unusual(task)), cell(actorLink(task.actor)), proseCell(wait(task)),
    numberCell(task.holds_up ? plural(task.holds_up, "task") : "–"), numberCell(duration(task.age)));
  return h("div.steady", {}, table(["Task", "Actor", "Waits on", ">Holds up", ">Age"], items.map(row), whenEmpty));
}

function deadlocks(page) {
  const row = (it) => h("div.deadlock.bar", { key: it.circle.items[0].id },
    circle(it.circle),
    it.ago == null
      ? h("span.push.problem", {}, "still waiting")
      : h("span.push", {}, it.count > 1 ? `broken ${count(it.count)} times, last ` : "broken ", ago(it.ago)));
  return h("section.card", { key: "deadlocks", id: "deadlocks", class: (page.items[0]?.ago ?? 0) < ALARM_SECONDS && "alarm" },
    h("header", {}, h("h2", {}, "Deadlocks"), h("span.muted.small", {}, "each waits on the next; a circle is broken by failing its first call")),
    page.items.map(row), more(page));
}

const crash = (it) => h("tr", { key: `${it.actor.type_name} ${it.actor.name}` },
  cell(actorLink(it.actor)), proseCell(crashText(it)), numberCell(count(it.count)), numberCell(ago(it.ago)));
const failure = (task) => taskRow(task, cell(taskLink(task)), proseCell(cause(task)), numberCell(count(task.count)), numberCell(ago(task.ago)));
