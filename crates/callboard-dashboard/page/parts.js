// The pieces that the views are made of.

import { h } from "./dom.js";
import { actorName, count, words } from "./format.js";
import { adjust, link, linkWith, place } from "./place.js";

export const PAGE = 50;
const STATES = ["running", "queued", "cancelling", "waiting_for_actor", "waiting_for_args"];

export const badge = (state) => h("span.badge", { "data-tone": state }, words(state));
export const empty = (text) => h("p.empty", {}, text);
export const cell = (...content) => h("td", {}, content);
export const proseCell = (...content) => h("td.prose", {}, content);
export const numberCell = (...content) => h("td.number", {}, content);
export const named = (name, href) => h("a.name", { href, title: name, dir: "auto" }, name);

export function card(title, note, ...content) {
  const header = h("header", {}, h("h2", {}, title), h("span.muted.small", {}, note));
  return h("section.card", { key: title }, header, content);
}

/** Of a cluster's `NUMBER@NODE`, it shows the number. Nodes have columns of their own. */
export function taskLink({ id, name }) {
  return h("span.task", {}, named(name, linkWith({ task: id })), h("span.id", {}, `#${id.split("@")[0]}`));
}

export function actorLink(actor) {
  return actor ? named(actorName(actor), link({ view: "actors", search: `#${actor.id}` })) : "–";
}

export function taskRow(task, ...cells) {
  return h("tr", { key: task.id, class: task.id === place().task && "chosen" }, cells);
}

/** A heading that begins with `>` stands over numbers. The style sheet sets widths by heading. */
export function table(headings, rows, whenEmpty) {
  if (rows.length === 0) return empty(whenEmpty);
  const heading = (text) => h("th", { class: text.startsWith(">") && "number", "data-column": text.replace(">", "") }, text.replace(">", ""));
  return h("table", {}, h("thead", {}, h("tr", {}, headings.map(heading))), h("tbody", {}, rows));
}

export function meter(part, whole, tone, label = `${count(part)} of ${count(whole)}`) {
  const bar = h("span", { "--share": whole ? part / whole : 0 });
  return [h("span.meter", { "data-tone": tone }, bar), label];
}

/** Buttons that turn the pages of a list, if it has several. */
export function pager({ total, offset, items }, turnTo, size = PAGE) {
  if (offset === 0 && items.length === total) return null;
  const last = Math.max(0, Math.ceil(total / size) - 1) * size;
  const button = (label, to) => h("button", { disabled: to === offset, onclick: () => turnTo(to) }, label);
  const range = items.length ? `${count(offset + 1)}–${count(offset + items.length)}` : "None";
  return h("div.bar", {},
    button("First", 0),
    button("Previous", Math.min(last, Math.max(0, offset - size))),
    button("Next", Math.min(last, offset + size)),
    button("Last", last),
    h("span.muted", {}, `${range} of ${count(total)}`));
}

export function footer(page, size) {
  const turnTo = (offset) => {
    adjust({ offset });
    scrollTo(0, 0);
  };
  const buttons = pager(page, turnTo, size);
  return buttons && h("footer", {}, buttons);
}

export function searchBox(label) {
  return h("input", {
    type: "search", placeholder: label, "aria-label": label, "aria-keyshortcuts": "/", maxlength: 200,
    value: place().search ?? "",
    oninput: ({ target }) => adjust({ search: target.value, offset: null }),
  });
}

/** A menu that sets one parameter of the place. `choices` are pairs of a value and its label. */
export function menu(parameter, label, choices) {
  const onchange = ({ target }) => adjust({ [parameter]: target.value, offset: null });
  return h("select", { "aria-label": label, value: place()[parameter] ?? "", onchange },
    choices.map(([value, text]) => h("option", { value }, text)));
}

export const stateMenu = () => menu("state", "State", [["", "Any state"], ...STATES.map((state) => [state, words(state)])]);

/** A button that removes one parameter of the place, if that is set. */
export function chip(parameter, label) {
  const onclick = () => adjust({ [parameter]: null, offset: null });
  return place()[parameter] ? h("button", { title: "Remove this filter", onclick }, h("span.name", {}, label), " ×") : null;
}
