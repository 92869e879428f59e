"""Which git commands only read, and which change its configuration."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mewcode_steps.permissions.programs.effects import Effects
from mewcode_steps.permissions.programs.options import Options, Parsed
from mewcode_steps.permissions.shell.script import Word

DIFF = (
    "-pusabwzRW -UMCB? -SG= --patch --no-patch --stat? --numstat --shortstat --dirstat? --summary --raw "
    "--compact-summary --name-only --name-status --cached --staged --merge-base --unified? --color? "
    "--no-color --word-diff? --color-words? --color-moved? --check --exit-code --quiet --diff-filter= "
    "--find-renames? --find-copies? --no-renames --ignore-all-space --ignore-space-change --minimal "
    "--ignore-blank-lines --ignore-space-at-eol --ignore-cr-at-eol --patience --histogram --no-ext-diff "
    "--no-textconv --function-context --relative? --no-prefix --binary --full-index --abbrev? --text "
)
HISTORY = (
    "-NUMBER -iEFPgm -n= -L= --max-count= --skip= --oneline --graph --all --branches? --tags? --remotes? "
    "--decorate? --no-decorate --pretty? --format? --date= --abbrev-commit --author= --committer= --grep= "
    "--since= --after= --until= --before= --reverse --follow --merges --no-merges --first-parent --not "
    "--left-right --cherry-pick --topo-order --date-order --ancestry-path --parents --no-walk? --count "
    "--relative-date --all-match --invert-grep --regexp-ignore-case --simplify-by-decoration --source "
)
REFS = "--list --sort= --format= --contains? --no-contains? --merged? --no-merged? --points-at= --color? "
READING = {
    "status": "-sbz -u? --short --branch --porcelain? --long --untracked-files? --ignored? --show-stash",
    "diff": DIFF,
    "diff-tree": DIFF + "-r --no-commit-id --root",
    "log": DIFF + HISTORY,
    "show": DIFF + HISTORY,
    "reflog": HISTORY,
    "reflog show": HISTORY,
    "rev-list": HISTORY + "--max-parents?",
    "shortlog": "-sne -NUMBER --all --no-merges --since= --summary --numbered --email",
    "stash list": HISTORY,
    "stash show": DIFF,
    "blame": "-bcelnpstw -MC? -L= --porcelain --line-porcelain --date= --show-email",
    "grep": "-acEFGhHiIlLnoPqvwWp -ABCem= --line-number --ignore-case --count --name-only --cached "
    "--files-with-matches --fixed-strings --extended-regexp --word-regexp --heading --break --color?",
    "ls-files": "-cdimostuz --cached --deleted --modified --others --ignored --stage --unmerged --eol "
    "--exclude-standard --error-unmatch --full-name --directory",
    "ls-tree": "-dlrtz --name-only --long --full-name --full-tree",
    "cat-file": "-epst",
    "check-ignore": "-nqv --verbose",
    "rev-parse": "-q --abbrev-ref? --short? --verify --quiet --show-toplevel --show-prefix --git-dir "
    "--git-common-dir --is-inside-work-tree --is-shallow-repository --symbolic-full-name",
    "merge-base": "-a --all --is-ancestor --fork-point",
    "describe": "--tags --always --all --long --abbrev? --dirty? --exact-match --contains --match=",
    "show-ref": "-dq --heads --tags --verify --hash?",
    "for-each-ref": REFS + "--count=",
    "branch": REFS + "-arv --all --remotes --verbose --show-current --no-color",
    "tag": REFS + "-l -n?",
    "remote": "-v --verbose",
    "remote get-url": "--all --push",
    "worktree list": "-v --porcelain",
    "config": "-lz --get --get-all --get-regexp --list --local --show-origin --show-scope --bool --int",
    "config get": "--all --local",
    "config list": "--local --show-origin --show-scope",
    "version": "",
    "--version": "",
}
SUMMARIES = (
    "--stat",
    "--numstat",
    "--shortstat",
    "--name-only",
    "--name-status",
    "--quiet",
    "-s",
    "--no-patch",
)
PATCHES = ("-p", "-u", "--patch", "-U", "--unified", "--binary", "--word-diff", "--color-words", "--check")
GLOBAL_WITH_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")
HARMLESS_GLOBAL = ("--no-pager", "-P", "--no-optional-locks")


@dataclass(frozen=True)
class GitCall:
    words: Sequence[Word]
    """The subcommand and its arguments."""
    directory: str
    plain: bool
    """Whether the options before the subcommand leave git's behaviour alone."""


def split_git(arguments: Sequence[Word]) -> GitCall:
    directory, plain, position = "", True, 0
    while position < len(arguments) and re.match("-(?!-version)", option := arguments[position].text):
        value = arguments[position + 1 : position + 2]
        if option == "-C" and value and value[0].known:
            directory = os.path.join(directory, value[0].text)
        elif option not in HARMLESS_GLOBAL:
            plain = False
        position += 2 if option in GLOBAL_WITH_VALUE else 1
    return GitCall(arguments[position:], directory, plain)


def read_git(call: GitCall) -> Effects | None:
    texts = [word.text for word in call.words]
    name = next((name for name in (" ".join(texts[:2]), *texts[:1]) if name in READING), None)
    if name is None or texts[: name.count(" ") + 1] != name.split() or not call.words[0].known:
        return None
    arguments = call.words[name.count(" ") + 1 :]
    # git config takes whatever follows the key for its new value, even `--get`.
    parsed = Options(READING[name]).parse(arguments, stop_at_operand=name == "config")
    if parsed is None or not all(word.known for word in arguments) or not _only_lists(name, parsed):
        return None
    if name == "grep" and not parsed.has("-e"):
        dashes = parsed.after_dashes and parsed.after_dashes - 1
        parsed = replace(parsed, operands=parsed.operands[1:], after_dashes=dashes)
    texts = [word.text for word in parsed.operands if not re.match(r":[!^]|:\(exclude", word.text)]
    in_revisions = [path for text in (*texts, *parsed.values("-L")) if (path := _path_in_revision(text))]
    reads = [] if name.startswith(("config", "check-ignore")) else [*map(Word, texts)]
    tracked = None
    only_blobs = name in ("show", "cat-file") and texts and all(map(_path_in_revision, texts))
    if _prints_contents(name, parsed) and not only_blobs:
        named = parsed.operands[parsed.after_dashes :] if parsed.after_dashes is not None else parsed.operands
        tracked = [word.text for word in named]
    return Effects(
        read_only=True,
        reads=[Word("."), *reads],
        tracked=tracked,
        in_revisions=in_revisions,
        directory=call.directory,
    )


def _path_in_revision(text: str) -> str:
    """The path in `HEAD:path`, `:0:path`, `:/path` or `-L1,5:path`."""
    return re.sub(r"^\(.*?\)|^/", "", text.rpartition(":")[2]) if ":" in text else ""


def _only_lists(name: str, parsed: Parsed) -> bool:
    if name in ("branch", "tag"):
        return not parsed.operands or parsed.has("--list", "-l", "--contains", "--merged", "--no-merged")
    if name == "config":
        gets = parsed.has("--get", "--get-all", "--get-regexp", "--list", "-l")
        return gets or (len(parsed.operands) == 1 and "." in parsed.operands[0].text)
    return not parsed.operands or name not in ("remote", "reflog")


def _prints_contents(name: str, parsed: Parsed) -> bool:
    if name in ("diff", "show", "log", "diff-tree", "stash show") and parsed.has(*PATCHES, "-S", "-G", "-W"):
        return True
    return name in ("grep", "cat-file") or (name in ("diff", "show") and not parsed.has(*SUMMARIES))


def changes_configuration(call: GitCall) -> bool:
    line = " ".join(word.text for word in call.words)
    if re.fullmatch(r"config( --global| --system)+ (--get\S* .*|--list|-l|[\w-]+\.\S+)", line):
        return False
    return bool(re.match(r"config\b|remote (-\S+ )*(add|set-url|rename|remove|rm)\b|init .*--(te|se)", line))
