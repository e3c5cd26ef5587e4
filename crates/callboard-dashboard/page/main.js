// Loads and draws the current view once a second, and says when it cannot.

import { get, setRun } from "./api.js";
import * as detail from "./detail.js";
import { render, renderInPlace } from "./dom.js";
import { drawFrame } from "./frame.js";
import { link, place, refresh, rewrite } from "./place.js";
import { warn } from "./toast.js";
import * as actors from "./views/actors.js";
import * as clusterDetail from "./views/cluster-detail.js";
import * as cluster from "./views/cluster.js";
import * as history from "./views/history.js";
import * as overview from "./views/overview.js";
import * as pipelines from "./views/pipelines.js";
import * as stores from "./views/stores.js";
import * as tasks from "./views/tasks.js";
import * as timeline from "./views/timeline.js";

const PERIOD_MS = 1000;
/** What is shown is stale once the program has kept the page waiting this long. */
const LATE_MS = 3000;
const VIEWS = new Map(Object.entries({ overview, actors, tasks, history, timeline, pipelines, cluster, stores }));
const $ = (selector) => document.querySelector(selector);

let timer;
let isPaused = false;
/** The round of requests that is out. */
let round = null;
let isWantedAgain = false;
/** What is on the page: the place that it was loaded for, and what came back. */
let shown = null;
let failure = null;
/** When the first request that is still unanswered was sent. */
let askedAt = null;
let hasPointer = false;
/** Whether the page is behind the program, so that no row moves under the pointer. */
let isHeld = false;

/**
 * One round of requests is out at a time, so that a slow program is not buried in them. Only going
 * to another view gives up on a round, so that a slow cluster does not hold up the local views.
 */
async function update() {
  clearTimeout(timer);
  redrawFrame();
  const at = place();
  isWantedAgain = round?.view === at.view;
  if (isWantedAgain) return;
  const mine = (round = { view: at.view });
  askedAt ??= performance.now();
  const [loaded, error] = await load(at).then((loaded) => [loaded, null], (error) => [null, error]);
  if (round !== mine) return;
  [round, askedAt, failure] = [null, null, error];
  if (error?.status === 409) return startOver();
  if (isWantedAgain) return update();
  if (!isPaused && !document.hidden) timer = setTimeout(update, PERIOD_MS);
  if (loaded) drawContent(loaded);
  redrawFrame();
}

/** The program has restarted, so every id that the page knows now means something else. */
function startOver() {
  setRun(null);
  shown = failure = null;
  $("dialog").close();
  render($("main"), null);
  $("#detail").hidden = true;
  const { search } = place();
  rewrite({ task: null, parent: null, open: null, actor: null, offset: null, search: /^#?\d+$/.test(search) ? null : search });
  warn("The program has restarted. This is the new run.");
  return update();
}

const isSameList = (a, b) => link({ ...a, task: null }) === link({ ...b, task: null });

/** The part of the view that has the row under the pointer. */
const pointedAt = () => (hasPointer && $("main > :has(tbody:hover, .track:hover, .circle:hover)")) || null;

async function load(at) {
  const view = VIEWS.get(at.view) ?? overview;
  const previous = shown?.view === view ? shown : null;
  const isStill = isPaused || Boolean(pointedAt());
  // A history stands still by its listing, and a tree must unfold to a chosen task. The others are not asked again.
  const isListing = view === history || (view === cluster && at.list === "history");
  const staysPut = isPaused ? !isListing && view !== tasks && view !== cluster : isStill && view === timeline;
  const isFrozen = staysPut && previous && isSameList(at, previous.at);
  const details = view === cluster ? clusterDetail : detail;
  const [status, data, task] = await Promise.all([
    get("status"),
    isFrozen ? previous.data : view.load(at, previous, isStill),
    at.task && details.load(at.task),
  ]);
  setRun(status.run);
  return { at, view, details, status, data, task, isFrozen: isFrozen || (isStill && isListing), time: performance.now() };
}

function drawContent(loaded) {
  const { at, view, details, status, data, task } = loaded;
  const pointed = shown && isSameList(at, shown.at) && pointedAt();
  shown = loaded;
  // What is above the pointer keeps its height, too.
  const parts = [...$("main").children];
  const heights = parts.map((part, index) => (index < parts.indexOf(pointed) ? `${part.getBoundingClientRect().height}px` : ""));
  parts.forEach((part, index) => (part.style.height = heights[index]));
  isHeld = (pointed ? renderInPlace : render)($("main"), view.draw(data, at, status)) || loaded.isFrozen;

  const panel = $("#detail");
  panel.hidden = !task;
  render(panel, task ? details.draw(at.task, task, status) : null);
  const choice = `${at.task} in ${at.view}`;
  if (task && panel.dataset.choice !== choice) {
    if (!pointed) $("tr.chosen")?.scrollIntoView({ block: "nearest" });
    panel.focus();
  }
  panel.dataset.choice = choice;
}

const offered = () => [...VIEWS].filter(([, view]) =>
  (view !== cluster || shown?.status.node) && (view !== stores || shown?.status.stores));

function redrawFrame() {
  const isLate = askedAt != null && performance.now() - askedAt > LATE_MS;
  const current = ((failure || isLate) && shown ? shown.at : place()).view;
  drawFrame({ views: offered(), current, shown, failure, isLate, isPaused, isHeld, togglePause });
}

function togglePause() {
  isPaused = !isPaused;
  refresh();
}

function onKey(event) {
  const isTyping = event.target.matches("input, select");
  if (event.ctrlKey || event.metaKey || event.altKey || $("dialog").open) return;
  const view = offered()[event.key - 1]?.[0];
  if (event.key === "Escape") isTyping ? event.target.blur() : detail.close();
  else if (isTyping) return;
  else if (view) location.hash = link({ view });
  else if (event.key === "/") $("input[type=search]")?.focus();
  else if (event.key === "p") togglePause();
  else if (event.key === "j" || event.key === "k") step(event.key === "j" ? 1 : -1);
  else return;
  event.preventDefault();
}

/** Moves the focus to the next or previous row. */
function step(by) {
  const rows = [...document.querySelectorAll("main tr:has(a)")];
  const from = document.activeElement.closest("tr") ?? $("tr.chosen");
  rows[Math.max(0, rows.indexOf(from) + by)]?.querySelector("a").focus();
}

addEventListener("keydown", onKey);
// A finger leaves its last touch marked as hovered.
addEventListener("pointerover", (event) => (hasPointer = event.pointerType !== "touch"));
setInterval(redrawFrame, 500);
for (const event of ["hashchange", "refresh", "visibilitychange"]) addEventListener(event, update);
update();
