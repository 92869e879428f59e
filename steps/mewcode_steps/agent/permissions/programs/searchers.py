"""grep and ripgrep: which files they would open."""

from collections.abc import Sequence

from mewcode_steps.agent.permissions.programs.effects import Effects, Walk
from mewcode_steps.agent.permissions.programs.options import Options, Parsed
from mewcode_steps.agent.permissions.shell.script import Word

COMMON = (
    "-ABCem= -f< --regexp= --file< --after-context= --before-context= --max-count= --ignore-case --count "
    "--invert-match --word-regexp --line-regexp --line-number --fixed-strings --files-with-matches --quiet "
    "--files-without-match --only-matching --with-filename --no-filename --no-messages --null --text "
    "--line-buffered --byte-offset "
)
GREP = Options(
    COMMON + "-abcEFGhHiIlLnoPqrRsvwxzZ -NUMBER --context? --color? --colour? --recursive --extended-regexp "
    "--perl-regexp --include= --exclude= --exclude-dir= --binary-files="
)
RIPGREP = Options(
    COMMON + "-abcFHiIlnNopPqsSuUvwx0. -gtTMjrd= --context= --color= --glob= --iglob= --type= --type-not= "
    "--hidden --no-ignore --no-ignore-vcs --files --heading --no-heading --no-line-number --column --json "
    "--smart-case --case-sensitive --multiline --multiline-dotall --pcre2 --max-columns= --max-depth= "
    "--max-filesize= --sort= --sortr= --count-matches --replace= --stats --trim --vimgrep --pretty "
    "--type-list --no-config --passthru --max-columns-preview"
)
# Asking for one of these types brings in its hidden files, whatever their endings.
TYPES_WITH_DOTFILES = frozenset({"all", "sh", "zsh", "config", "ruby", "vim", "vimscript", "make", "docker"})


def _targets(parsed: Parsed) -> list[Word]:
    has_pattern = parsed.has("-e", "-f", "--regexp", "--file", "--files")
    return parsed.operands if has_pattern else parsed.operands[1:]


def grep(arguments: Sequence[Word]) -> Effects | None:
    if (parsed := GREP.parse(arguments)) is None:
        return None
    targets = _targets(parsed)
    if not parsed.has("-r", "-R", "--recursive"):
        return Effects(read_only=True, reads=[*targets, *parsed.files])
    only, skip = parsed.values("--include"), parsed.values("--exclude")
    # Where both are given, their order decides, and differently from one grep to the next.
    mixed = bool(only and skip)
    walk = Walk(
        targets or [Word(".")],
        only=() if mixed else only,
        skip_files=() if mixed else skip,
        skip_folders=parsed.values("--exclude-dir"),
        follows_links=parsed.has("-R"),
    )
    return Effects(read_only=True, reads=[*walk.tops, *parsed.files], walk=walk)


def ripgrep(arguments: Sequence[Word]) -> Effects | None:
    if (parsed := RIPGREP.parse(arguments)) is None:
        return None
    tops = _targets(parsed) or [Word(".")]
    if parsed.has("--files"):
        return Effects(read_only=True, reads=tops)
    globs, types = parsed.values("-g", "--glob"), parsed.values("-t", "--type")
    # A file that a glob asks for is searched even if it is hidden or ignored.
    wanted = [glob.rstrip("/").rpartition("/")[2] for glob in globs if not glob.startswith("!")]
    if parsed.has("--iglob") or any("/" in glob.partition("{")[2] for glob in globs):
        wanted.append("*")
    skipped = [] if wanted else [glob[1:] for glob in globs if not {*glob} & {*"/{\\["}]
    all_hidden = (
        parsed.has("--hidden", "-.") or len(parsed.values("-u")) > 1 or TYPES_WITH_DOTFILES & {*types}
    )
    walk = Walk(
        tops,
        only=wanted,
        skip_files=skipped,
        skip_folders=skipped,
        hidden=["*"] if all_hidden else [*wanted, *(f"*.{name}" for name in types)],
        obeys_gitignore=not parsed.has("-u", "--no-ignore", "--no-ignore-vcs"),
    )
    return Effects(read_only=True, reads=[*tops, *parsed.files], walk=walk)
