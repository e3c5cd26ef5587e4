// Talks to the program's JSON routes. Paths are relative, so that any prefix works.

const PATIENCE_MS = 30_000;
const token = () => new URLSearchParams(location.search).get("token") ?? "";

/** The run of the program that the page shows. Another refuses its requests, whose ids it would misread. */
let run = null;

/** The program answered, and said no. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** A query string of the parameters that have a value. */
export function query(params) {
  return new URLSearchParams(Object.entries(params).filter(([, value]) => value != null && value !== ""));
}

async function send(method, route, params = {}) {
  const response = await fetch(`api/${route}?${query({ ...params, run })}`, {
    method,
    headers: { Authorization: `Bearer ${encodeURIComponent(token())}` },
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  if (response.ok) return response.status === 204 ? null : response.json();
  const body = await response.json().catch(() => ({}));
  throw new Refusal(response.status, body.error ?? `status ${response.status}`);
}

export const get = (route, params) => send("GET", route, params);
export const post = (route, params) => send("POST", route, params);
export const downloadUrl = (route) => `api/${route}?${query({ token: token() })}`;

/** Gives the last page in place of one that is past the end, as when a list has shrunk. */
export async function getPage(route, params) {
  const page = await get(route, params);
  if (page.items.length > 0 || page.offset === 0) return page;
  const size = params.limit ?? 50;
  return get(route, { ...params, offset: Math.max(0, Math.ceil(page.total / size) - 1) * size });
}

/** Gives `null` in place of a 404. */
export const ifFound = (request) => request.catch((error) => (error.status === 404 ? null : Promise.reject(error)));

export const setRun = (id) => (run = id);

/** Takes a token, or a URL that holds one. */
export function setToken(text) {
  const token = text.match(/[?&]token=([^&#\s]*)/)?.[1] ?? text.trim();
  history.replaceState(null, "", `?${query({ token })}${location.hash}`);
}
