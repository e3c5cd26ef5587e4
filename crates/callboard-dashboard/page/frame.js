// What surrounds a view: the tabs, and whether what is shown can be believed.

import { Refusal, setToken } from "./api.js";
import { h, render } from "./dom.js";
import { ago, plural } from "./format.js";
import { badge } from "./parts.js";
import { link, refresh } from "./place.js";

const $ = (selector) => document.querySelector(selector);

/**
 * `shown` is the last answer, and `failure` what has come since. `isLate` says that the next answer is overdue, and
 * `isHeld` that rows are kept in place under the pointer.
 */
export function drawFrame({ views, current, shown, failure, isLate, isPaused, isHeld, togglePause }) {
  const tab = ([name, { title }], index) => h("a", {
    href: link({ view: name }), "aria-current": name === current && "page", "aria-keyshortcuts": index + 1,
  }, title);
  render($("#views"), views.map(tab));
  render($("#view-keys"), `1–${views.length}`);

  const trouble = failure ? (failure instanceof Refusal ? "refused" : "disconnected") : isLate && "stale";
  const status = shown?.status ?? {};
  const nodes = (count, what) => count > 0 &&
    h("a.badge", { key: what, href: link({ view: "cluster" }), "data-tone": "died" }, `${plural(count, "node")} ${what}`);
  render($("#status"), [
    nodes(status.dead_nodes, "died"),
    nodes(status.silent_nodes, "silent"),
    status.shutting_down && badge("shutting_down"),
    status.read_only && badge("read-only"),
    badge(trouble || (isPaused ? "paused" : isHeld ? "held_under_the_pointer" : shown ? "live" : "connecting")),
    h("button", { key: "pause", "aria-keyshortcuts": "p", onclick: togglePause }, isPaused ? "Resume" : "Pause"),
  ]);
  document.body.classList.toggle("stale", Boolean(trouble));
  $("#banner").hidden = !trouble;
  render($("#banner"), trouble ? banner(trouble, failure, shown) : null);
}

function banner(trouble, failure, shown) {
  const last = shown && h("span", { "aria-live": "off" }, ` This is what it showed ${ago((performance.now() - shown.time) / 1000)}.`);
  if (trouble === "stale") return h("p", {}, "The program has not answered. It may be stopped or overloaded.", last);
  if (trouble === "disconnected") return h("p", {}, "The program does not answer. It may have ended.", last);
  if (failure.status !== 401) return h("p", {}, `The program refused: ${failure.message}.`, last);
  const onsubmit = (event) => {
    event.preventDefault();
    setToken(new FormData(event.target).get("token"));
    event.target.reset();
    refresh();
  };
  return h("form.bar", { onsubmit },
    h("span", {}, shown ? "The program has restarted, and has a new token." : `The program refused: ${failure.message}.`),
    h("input", { name: "token", type: "password", required: true, autocomplete: "off", placeholder: "Its token, or its URL", "aria-label": "The program’s token, or its URL" }),
    h("button", { type: "submit" }, "Connect"));
}
