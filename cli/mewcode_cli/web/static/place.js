// Where the reader is. It lives in the URL's fragment, so every view can be linked to and reloaded.

export function place() {
  const [path, query = ""] = location.hash.slice(1).split("?");
  return { path: path || "/", options: Object.fromEntries(new URLSearchParams(query)) };
}

// Changes options without adding to the history. An empty value removes one.
export function setOptions(changes) {
  const { path, options } = place();
  const query = `${new URLSearchParams(Object.entries({ ...options, ...changes }).filter(([, value]) => value))}`;
  history.replaceState(null, "", `#${path}${query && "?"}${query}`);
}
