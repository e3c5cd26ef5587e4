// Where the viewer is: the view, its filters, what is unfolded and the chosen task. It lives in the URL's
// fragment, so that links, reloading and the back button work.

import { query } from "./api.js";

export function place() {
  const [view, params] = location.hash.slice(1).split("?");
  return { ...Object.fromEntries(new URLSearchParams(params)), view: view || "overview" };
}

export function link({ view, ...params }) {
  return `#${view}?${query(params)}`.replace(/\?$/, "");
}

export const linkWith = (changes) => link({ ...place(), ...changes });

/** Changes the place without adding to the browser's history. */
export const rewrite = (changes) => history.replaceState(null, "", linkWith(changes));

export function adjust(changes) {
  rewrite(changes);
  refresh();
}

/** Asks for the page to be loaded and drawn again, now. */
export const refresh = () => dispatchEvent(new Event("refresh"));
