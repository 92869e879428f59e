"""The programs that only read, each with the options under which that is so."""

import re
from collections.abc import Callable, Sequence

from mewcode_steps.permissions.programs.effects import Effects, Walk
from mewcode_steps.permissions.programs.languages import awk, find, jq, sed
from mewcode_steps.permissions.programs.options import Options, Parsed
from mewcode_steps.permissions.programs.variables import is_harmless_setting, is_script_variable
from mewcode_steps.permissions.shell.script import Word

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
Reader = Callable[[Sequence[Word]], Effects | None]
"""Gives None when the arguments may make the program do more than read."""
NOTHING = Effects(read_only=True)
HERE = (Word("."),)
COUNTS = "-qvz -NUMBER -nc= --lines= --bytes= --quiet"
DIFF = Options(
    "-abBcdEiNpqrstTuwyZ -U= -W= --unified? --color? --brief --recursive --new-file --side-by-side "
    "--ignore-all-space --ignore-space-change --ignore-blank-lines --strip-trailing-cr"
)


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


def _files(spec: str, *, default: Sequence[Word] = (), at_most: int | None = None) -> Reader:
    options = Options(spec)

    def read(arguments: Sequence[Word]) -> Effects | None:
        # On macOS, everything after the first operand is a file.
        parsed, in_order = options.parse(arguments), options.parse(arguments, stop_at_operand=True)
        if parsed is None or in_order is None or (at_most is not None and len(in_order.operands) > at_most):
            return None
        paths = [word for word in in_order.operands if "/" in word.text]
        return Effects(read_only=True, reads=[*(parsed.operands or default), *paths, *parsed.files])

    return read


def _text(pattern: str) -> Reader:
    """For a program that opens no files: its arguments, joined by spaces, must match."""

    def read(arguments: Sequence[Word]) -> Effects | None:
        text = " ".join(word.text for word in arguments)
        return NOTHING if all(word.known for word in arguments) and re.fullmatch(pattern, text) else None

    return read


def _anything(arguments: Sequence[Word]) -> Effects:
    """It opens no files, but a glob among its arguments lists a folder."""
    return Effects(read_only=True, reads=[word for word in arguments if word.pattern])


def _printf(arguments: Sequence[Word]) -> Effects | None:
    """`-v` and `%n` assign to variables, whose subscripts can run commands."""
    skip = 1 if arguments and arguments[0].text == "--" else 0
    form = arguments[skip] if arguments[skip:] else Word("", known=False)
    if not skip and form.text.startswith("-"):
        return None
    plain = re.fullmatch(r"(?:[^%]|%%|%[-+ #0-9.]*[sdifxXoceEgGbq])*", form.text)
    return _anything(arguments) if form.known and plain else None


def _test(arguments: Sequence[Word]) -> Effects | None:
    """An unknown word, or `-v`, could name an array element, and that can run a command."""
    texts = [word.text for word in arguments]
    if not all(word.known for word in arguments) or {"-v", "-R"} & {*texts}:
        return None
    files = [
        word for before, word in zip(texts, arguments[1:], strict=False) if re.fullmatch("-[^zn]", before)
    ]
    return None if {"-nt", "-ot", "-ef"} & {*texts} else Effects(read_only=True, reads=files)


def _double_test(arguments: Sequence[Word]) -> Effects | None:
    """In `[[`, the operands of `-eq` and its like are evaluated as arithmetic."""
    return (
        None if any(re.fullmatch("-(eq|ne|[lg][te])", word.text) for word in arguments) else _test(arguments)
    )


def _diff(arguments: Sequence[Word]) -> Effects | None:
    if (parsed := DIFF.parse(arguments)) is None:
        return None
    return Effects(read_only=True, reads=parsed.operands, walk=Walk(parsed.operands, follows_links=True))


def _tree(arguments: Sequence[Word]) -> Effects | None:
    """To tree, `-Lo` is two options, each with a value to come."""
    if any(re.match(r"-[a-zA-Z]*[LIP]\D", word.text) for word in arguments):
        return None
    return _files("-adfFhipsC -LIP= --dirsfirst --noreport --gitignore --prune", default=HERE)(arguments)


def _read(arguments: Sequence[Word]) -> Effects | None:
    return NOTHING if all(word.text == "-r" or is_script_variable(word.text) for word in arguments) else None


def _export(arguments: Sequence[Word]) -> Effects | None:
    return NOTHING if arguments and all(map(is_harmless_setting, arguments)) else None


READERS: dict[str, Reader] = {
    **dict.fromkeys(("echo", "true", "false", ":", "basename", "dirname", "seq", "tr", "sleep"), _anything),
    **dict.fromkeys(("pwd", "whoami", "id", "uname", "nproc", "arch"), _text(r"(-[a-zA-Z]+ ?)*")),
    **dict.fromkeys(("exit", "break", "continue"), _text(r"\d*")),
    **dict.fromkeys(("which", "type"), _text(r"(-[apt] )?\w[\w.+ -]*")),
    **dict.fromkeys(("md5sum", "sha1sum", "sha256sum", "sha512sum", "cksum"), _files("-bt --tag")),
    **dict.fromkeys(("grep", "egrep", "fgrep"), grep),
    "command": _text(r"-[vV] \w[\w.+ -]*"),
    "date": _text(r"(-u ?)?(-I\w*|-R|\+(\S| %)*)?"),
    "hostname": _text(""),
    "set": _text(r"([-+][eux]*o (pipefail|errexit|nounset) ?|[-+][eux]+ ?)+"),
    "export": _export,
    "read": _read,
    "printf": _printf,
    "test": _test,
    "[": _test,
    "[[": _double_test,
    "cat": _files("-AbeEnstTuv --number --show-all"),
    "head": _files(COUNTS),
    "tail": _files(COUNTS + " -fFr"),
    "wc": _files("-clLmw --lines --words --bytes --chars"),
    "nl": _files("-bnsvwi="),
    "tac": _files(""),
    "rev": _files(""),
    "cut": _files("-sz -bcdf= --delimiter= --fields= --characters= --complement"),
    "paste": _files("-s -d="),
    "comm": _files("-123"),
    "cmp": _files("-bls"),
    "column": _files("-tx -sc="),
    "fold": _files("-bs -w="),
    "od": _files("-abcdovx -AjNt="),
    "hexdump": _files("-bcCdovx -ns="),
    "strings": _files("-a -n="),
    "shasum": _files("-b -a="),
    "sort": _files("-bcCdfghiMnrRsuVz -kt= --reverse --unique --numeric-sort --key= --field-separator="),
    "uniq": _files("-cdiu -fs= --count --repeated --unique", at_most=1),
    "diff": _diff,
    "file": _files("-bhiL --brief --mime --mime-type --mime-encoding"),
    "stat": _files("-Ltf -c= --format= --printf="),
    "readlink": _files("-efmn"),
    "realpath": _files("-emqs"),
    "ls": _files(
        "-1aAbBcCdfFgGhiklmnopqQrRsStuUvxX --all --almost-all --color? --classify --directory --recursive "
        "--human-readable --reverse --sort= --time-style= --full-time --group-directories-first --ignore=",
        default=HERE,
    ),
    "tree": _tree,
    "du": _files("-achkmsx -d= --max-depth= --exclude= --summarize --apparent-size", default=HERE),
    "df": _files("-hkiPT"),
    "rg": ripgrep,
    "find": find,
    "sed": sed,
    "awk": awk,
    "jq": jq,
}
