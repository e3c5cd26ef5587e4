// Each running pipeline, stage by stage.

import { getPage } from "../api.js";
import { h } from "../dom.js";
import { count, duration } from "../format.js";
import { culprit } from "../holdup.js";
import { badge, cell, empty, footer, meter, numberCell, table, taskLink } from "../parts.js";
import { link } from "../place.js";

const RUNS = 10;

export const title = "Pipelines";
export const load = ({ offset }) => getPage("pipelines", { offset, limit: RUNS });

export function draw(page) {
  if (page.total === 0) return h("section.card", {}, empty("No pipeline is running."));
  return [page.items.map(run), footer(page, RUNS)];
}

function run(pipeline) {
  const { total, items } = pipeline.stages;
  const rows = items.map((stage) => row(stage, pipeline.elapsed));
  return h("section.card", { key: pipeline.id },
    h("header", {}, h("h2", {}, taskLink(pipeline)), h("span.muted.small", {}, `running for ${duration(pipeline.elapsed)}`)),
    table(["Stage", "State", "Ranks finished", "When it ran", ">Time", "Error, or what holds it up"], rows, "It has no stages."),
    total > items.length && h("footer.muted", {}, `and ${count(total - items.length)} more stages`));
}

function row(stage, whole) {
  const hasStarted = stage.started != null;
  const ranks = stage.state === "running" && stage.task && link({ view: "tasks", parent: stage.task });
  const span = h("span.span", { "data-tone": stage.state, "--lane": 0, "--from": stage.started / whole, "--share": stage.elapsed / whole });
  return h("tr", { key: stage.name },
    cell(h(ranks ? "a.name" : "span.name", { title: stage.name, href: ranks }, stage.name)),
    cell(badge(stage.state)),
    cell(meter(stage.ranks_finished, stage.ranks, stage.state), ranks && h("a.action", { href: ranks, "aria-label": `Unfinished ranks of ${stage.name}` }, " the rest ›")),
    cell(h("div.lanes", { "--lanes": 1 }, hasStarted && span)),
    numberCell(hasStarted ? duration(stage.elapsed) : "–"),
    h("td.prose", { class: stage.error && "problem" }, stage.error ?? (ranks && stage.holdup ? culprit(stage.holdup) : "–")));
}
