// Tells the viewer what has just happened.

import { h, render } from "./dom.js";

const toast = document.querySelector("#toast");
let timer;

function show(content) {
  clearTimeout(timer);
  render(toast, content);
}

export function tell(text) {
  show(text);
  timer = setTimeout(() => show(null), 6000);
}

/** For what must not be missed. It stays until it is dismissed. */
export const warn = (text) => show([h("span", {}, text), h("button", { onclick: () => show(null) }, "Dismiss")]);
