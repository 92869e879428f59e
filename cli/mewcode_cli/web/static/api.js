// The server's HTTP API.

import { thisTab } from "./preferences.js";
import { t } from "./words.js";

const PATIENCE_MS = 30000;
const FINAL = ["succeeded", "cancelled"];

// `status` is 0 if the server did not answer.
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const headers = () => ({ Authorization: `Bearer ${encodeURIComponent(thisTab.get("token") ?? "")}` });

function url(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return `/api/v1${path}?${new URLSearchParams(given)}`;
}

async function request(address, options) {
  let response, body;
  try {
    response = await fetch(address, {
      ...options,
      cache: "no-store",
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    body = await response.json();
  } catch {
    throw new ApiError(0, t("The server does not answer."));
  }
  if (!response.ok) throw new ApiError(response.status, body.error?.message ?? response.statusText);
  return body;
}

export const get = (path, query) => request(url(path, query), { headers: headers() });

export function post(path, body, more = {}) {
  const json = { ...headers(), ...more, "Content-Type": "application/json" };
  return request(url(path), { method: "POST", headers: json, body: JSON.stringify(body) });
}

// What the view of a run reads from. saved.js has another, that needs no server.
export function runSource(id, attempt) {
  const base = `/runs/${encodeURIComponent(id)}`;
  const read = (route, query) => get(base + route, { ...query, attempt });
  return {
    attempt,
    run: (since) => read("", { since }),
    steps: (after) => read("/steps", { after, limit: 5000 }),
    phase: (path) => read("/phase", { path }),
    step: (key) => read("/step", { key }),
    diff: (phase) => read("/diff", { phase }),
    inFlight: () => get(`${base}/in-flight`),
    resumePlan: (edited) => get(`${base}/resume`, { edited }),
    act: (action, body = {}) => post(`${base}/${action}`, body),
  };
}

// Returns a function that opens the run's event stream unless it is open. Events only say that there is
// something to fetch, so they are not parsed. A hidden tab gives its connection up, since browsers allow six.
export function runEvents(id, signal, onEvent) {
  let open = null;
  signal.addEventListener("abort", () => open?.abort());
  document.addEventListener("visibilitychange", () => document.hidden && open?.abort(), { signal });
  return async (run) => {
    if (open || signal.aborted || document.hidden) return;
    // A finished run's stream ends at once, and has an event with an id only if the run was reopened.
    const finished = FINAL.includes(run.status);
    open = new AbortController();
    let accepted = false;
    try {
      const address = url(`/runs/${encodeURIComponent(id)}/events`, { after: run.seq });
      const response = await fetch(address, { headers: headers(), signal: open.signal });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      accepted = response.ok;
      for (let part; accepted && !(part = await reader.read()).done;) {
        if (!finished || /^id:/m.test(part.value)) onEvent();
      }
    } catch {
      // The next refresh reports the outage, or opens the stream again.
    }
    open = null;
    if (accepted && !finished) onEvent();
  };
}
