// Asks the manager. The token is kept for one tab, and not in a cookie: a browser would send that
// to every port of the host, where any user can listen.

const TOKEN = "millrace-token";
const TIMEOUT_MS = 15000;

async function call(method, target, token, signal) {
  const response = await fetch(target, { method, headers: { Authorization: `Bearer ${token ?? ""}` }, signal });
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.error), { status: response.status });
  return body;
}

function deadline() {
  const stop = new AbortController();
  setTimeout(() => stop.abort(), TIMEOUT_MS);
  return stop.signal;
}

export function get(route, parameters = {}, signal = deadline()) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  return call("GET", `v1/${route}?${query}`, sessionStorage.getItem(TOKEN), signal);
}

let slow = { answers: new Map(), stop: new AbortController() };

// For a question that may read the whole catalog: it is asked once for each visit to a page.
export function getOnce(route, parameters = {}) {
  const key = JSON.stringify([route, parameters]);
  if (!slow.answers.has(key)) slow.answers.set(key, get(route, parameters, slow.stop.signal));
  return slow.answers.get(key);
}

export function leavePage() {
  slow.stop.abort();
  slow = { answers: new Map(), stop: new AbortController() };
}

export async function signIn(linkToken) {
  sessionStorage.setItem(TOKEN, (await call("POST", "v1/session", linkToken)).token);
}

export async function signOut() {
  const token = sessionStorage.getItem(TOKEN);
  sessionStorage.removeItem(TOKEN);
  await call("DELETE", "v1/session", token);
}
