// When each task ran, with a track for each actor.

import { downloadUrl, get } from "../api.js";
import { h } from "../dom.js";
import { count, duration } from "../format.js";
import { actorLink, badge, empty, menu } from "../parts.js";
import { linkWith } from "../place.js";

const MAX_LANES = 16;
/** Tasks that run from edge to edge say little, so they leave most lanes to the others. */
const MAX_THROUGHOUT = 4;
const REACHES = [["1", "Last second"], ["", "Last 10 seconds"], ["60", "Last minute"]];

export const title = "Timeline";
export const load = ({ seconds }) => get("timeline", { seconds });

export function draw({ seconds, ended, running, tracks }, at) {
  const spans = [...running.items, ...ended].filter((task) => task.running != null).map((task) => {
    const position = (ago) => Math.max(0, 1 - ago / seconds);
    return { task, from: position((task.ago ?? 0) + task.running), to: position(task.ago ?? 0) };
  });
  const byActor = Map.groupBy(spans, ({ task }) => task.actor?.id ?? null);
  // Those that hold others up are on top. The rest keep their places as calls come and go.
  const isSuspect = ({ actor }) => Boolean(byActor.get(actor)?.some(({ task }) => task.holds_up > 0 && task.running > 1));
  const drawn = tracks.items.filter(({ actor }) => byActor.has(actor));
  const ordered = [...drawn.filter(isSuspect), ...drawn.filter((it) => !isSuspect(it)).sort((a, b) => (a.actor ?? Infinity) - (b.actor ?? Infinity))];
  const ticks = [5, 4, 3, 2, 1].map((fifths) => h("span", {}, `−${duration((seconds * fifths) / 5)}`));
  const notes = [
    seconds < Number(at.seconds ?? 10) && `Only the latest ${count(ended.length)} ended tasks fit.`,
    tracks.total > drawn.length && `Only ${drawn.length} of ${count(tracks.total)} tracks fit: first those whose tasks hold up the most, then the oldest.`,
  ].filter(Boolean);
  return [
    h("div.bar", {},
      menu("seconds", "Reach", REACHES),
      ["running", "finished", "cancelled", "failed"].map(badge),
      h("a.push.action", { href: downloadUrl("trace"), download: true }, "Download the history for Perfetto ↓")),
    h("section.card", {},
      spans.length === 0 ? empty("Nothing ran in this time.") : [
        h("div.track.muted.small", {}, h("span", {}, "Actor"), h("div.axis", {}, ticks, h("span", {}, "now"))),
        ordered.map((it) => track(it, byActor.get(it.actor))),
      ],
      notes.length > 0 && h("footer.muted.small", {}, notes.join(" "))),
  ];
}

/** Spans that overlap go into lanes, and those that find none are counted. The running come first, worst first. */
function track({ actor: id, tasks }, spans) {
  const lanes = [];
  const placed = spans.flatMap((span) => {
    const free = lanes.findIndex((lane) => lane.every(({ from, to }) => to <= span.from || span.to <= from));
    const lane = free < 0 ? lanes.length : free;
    if (lane >= (span.from === 0 && span.to === 1 ? MAX_THROUGHOUT : MAX_LANES)) return [];
    (lanes[lane] ??= []).push(span);
    return bar(span, lane);
  });
  const { actor } = spans[0].task;
  return h("div.track", { key: id ?? "plain" },
    h("div", {},
      actor ? actorLink(actor) : h("span.muted", {}, "Plain tasks"),
      placed.length < tasks && h("p.muted.small", {}, `${count(tasks - placed.length)} more not shown`)),
    h("div.lanes", { "--lanes": lanes.length }, placed));
}

/** Slivers are left out of the tab order. The history lists them all. */
function bar({ task, from, to }, lane) {
  const isWide = to - from > 0.06;
  return h("a.span", {
    key: task.id, href: linkWith({ task: task.id }), tabindex: isWide ? null : -1, "data-tone": task.state,
    title: `${task.name} #${task.id}: ${task.state}, ${duration(task.running)}`,
    "--lane": lane, "--from": from, "--share": to - from,
  }, isWide && task.name);
}
