// Shows a git patch, file by file.

import { h } from "./dom.js";
import { count } from "./format.js";
import { empty, folded, inBatches, withCode } from "./parts.js";
import { t } from "./words.js";

const LINES_SHOWN = 1000;
const FILES_SHOWN = 100;
const KINDS = { "+": "added", "-": "removed", " ": "same" };
const ESCAPES = { t: "\t", n: "\n", r: "\r" };

// git quotes an unusual name, with octal escapes for the bytes of its UTF-8.
function unquoted(name) {
  if (!name.startsWith('"')) return name;
  const bytes = (run) => Uint8Array.from(run.slice(1).split("\\"), (octal) => parseInt(octal, 8));
  return name
    .slice(1, -1)
    .replace(/((?:\\[0-7]{3})+)|\\(.)/g, (_, run, one) =>
      run ? new TextDecoder().decode(bytes(run)) : (ESCAPES[one] ?? one),
    );
}

// The header names the file twice, unless it was renamed.
function nameIn(header) {
  const both = header.slice("diff --git ".length);
  return unquoted(both.slice((both.length + 1) / 2)).replace(/^b\//, "");
}

export function parsePatch(patch) {
  const files = [];
  let [file, inHunk, before, after] = [null, false, 0, 0];
  for (const line of patch.split("\n")) {
    const hunk = /^@@ -(\d+)(?:,\d+)? \+(\d+)/.exec(line);
    if (line.startsWith("diff --git ")) {
      files.push((file = { name: nameIn(line), lines: [], added: 0, removed: 0 }));
      inHunk = false;
    } else if (file && hunk) {
      [inHunk, before, after] = [true, +hunk[1], +hunk[2]];
      file.lines.push({ kind: "hunk", text: line });
    } else if (inHunk && KINDS[line[0]]) {
      const kind = KINDS[line[0]];
      const numbers = [kind === "added" ? "" : before++, kind === "removed" ? "" : after++];
      file.lines.push({ kind, numbers, text: line.slice(1).replace(/\r$/, "") });
      if (kind !== "same") file[kind] += 1;
    } else if (
      file &&
      /^(\\ |(new|deleted|old) (file|mode)|rename |copy |Binary files|GIT binary)/.test(line)
    ) {
      file.lines.push({ kind: "hunk", text: line });
      if (/^(rename|copy) to /.test(line)) file.name = unquoted(line.replace(/^\w+ to /, ""));
    }
  }
  return files;
}

export function linesView(lines) {
  const draw = ({ kind, numbers = [], text }) =>
    h(
      `div.line.${kind}`,
      numbers.map((number) => h("span.place", number)),
      h("span.text", text),
    );
  return h("div.lines", inBatches(lines, LINES_SHOWN, draw));
}

export function diffView({ patch, truncated }) {
  const files = parsePatch(patch);
  if (!files.length) return empty(t("No files changed"));
  let room = LINES_SHOWN;
  const draw = (file) => {
    const sums = [h("span.sum.good", `+${count(file.added)}`), h("span.sum.bad", `−${count(file.removed)}`)];
    room -= file.lines.length;
    return folded(
      [h("code.gist", file.name), sums],
      () => linesView(file.lines),
      room > 0 || files.length === 1,
    );
  };
  return h(
    "div.diff",
    truncated &&
      h("p.notice.held", withCode(t("This diff is cut short. `mewcode flow diff` prints all of it."))),
    inBatches(files, FILES_SHOWN, draw),
  );
}

// One text replaced by another, with the lines that they begin and end with in common shown once.
export function replacementView(before, after) {
  const [old, fresh] = [before.split("\n"), after.split("\n")];
  const most = Math.min(old.length, fresh.length);
  let [head, tail] = [0, 0];
  while (head < most && old[head] === fresh[head]) head += 1;
  while (head + tail < most && old.at(-1 - tail) === fresh.at(-1 - tail)) tail += 1;
  const part = (kind, lines, start, end) => lines.slice(start, end).map((text) => ({ kind, text }));
  return linesView([
    ...part("same", old, 0, head),
    ...part("removed", old, head, old.length - tail),
    ...part("added", fresh, head, fresh.length - tail),
    ...part("same", old, old.length - tail),
  ]);
}
