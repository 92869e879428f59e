"""Walks a script's syntax tree, following `cd`. Whatever is not listed here becomes a doubt."""

import os
import re
from functools import cache
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from mewcode_steps.permissions.decision import shown
from mewcode_steps.permissions.shell.chains import CHAINS, REDIRECTS, SIMPLE, SUBSHELLS, Stage, pipelines
from mewcode_steps.permissions.shell.directories import Directories, after
from mewcode_steps.permissions.shell.script import Redirect, ShellCommand, ShellScript, Word
from mewcode_steps.permissions.shell.words import VARIABLE, WordReader, is_inert, source

ONE_LINE = SIMPLE | REDIRECTS | {"redirected_statement", "negated_command"}
CHECKED_AS_WORDS = frozenset(
    {
        "string",
        "concatenation",
        "variable_assignment",
        "simple_expansion",
        "expansion",
        "brace_expression",
        "arithmetic_expansion",
        "binary_expression",
        "unary_expression",
        "test_command",
        "heredoc_body",
    }
)
WRITING = frozenset({">", ">>", ">|", "&>", "&>>", ">&"})
MAX_LENGTH = 200_000
MAX_STEPS = 2_000
MAX_LOOP_VALUES = 100
BLOCKS = frozenset({"program", "compound_statement", "do_group"})
BRANCHES = frozenset({"if_statement", "elif_clause", "else_clause", "while_statement"})
STATEMENTS = SIMPLE | BLOCKS | BRANCHES | CHAINS | {"for_statement"}
PUNCTUATION = r"comment|[;&{}()`]|[$<>]\(|if|then|elif|else|fi|while|until|do|done"
KEYWORDS = r"[!{}]|\[\[|]]|case|coproc|do|done|elif|else|esac|fi|for|function|if|in|select|then|until|while"
TEST_NODES = frozenset({"unary_expression", "binary_expression"})
SETS_VARIABLES = r"(?:^|[\s;&|(])(?:read|printf\s+-v|eval|source|\.|declare|typeset|mapfile|let|unset)\s"
# The grammar loses the dash of `git commit -F - <<END`. Escaped, it is the same word.
_DASH_BEFORE_HEREDOC = re.compile(rb"""\A((?:[^'"\\#<`$]|'[^']*'|"[^"\\`$]*")*? )-(?= +<<)""")


def misreading(root: Node, data: bytes) -> str | None:
    if root.has_error:
        return "its syntax"
    first, last = (root.children[0].start_byte, root.children[-1].end_byte) if root.children else (0, 0)
    if data[:first].strip(b" \t\n") or data[last:].strip(b" \t\n"):
        return "the characters at its ends"
    pending = [root]
    while pending:
        node = pending.pop()
        pending += node.children
        if node.type in CHECKED_AS_WORDS:
            continue
        parts = [child for child in node.children if child.type not in ("heredoc_body", "heredoc_end")]
        for left, right in pairwise(parts):
            if not _separates(node, left, right, data[left.end_byte : right.start_byte]):
                return f"the spacing before {shown(source(right))}"
    return None


def _separates(parent: Node, left: Node, right: Node, gap: bytes) -> bool:
    both_named = left.is_named and right.is_named
    if spaces := gap.replace(b"\\\n", b""):
        if parent.type in ONE_LINE:
            return not spaces.strip(b" \t")
        needs_line = both_named and right.type != "comment" and parent.type != "for_statement"
        if b"\n" in spaces and right.type in ("&&", "||", "|", "|&", "&"):
            return False
        return not spaces.strip(b" \t\n") and (b"\n" in spaces or not needs_line)
    if gap:
        return False
    if right.type in REDIRECTS:
        # Digits or {name} before the operator are a descriptor, and the end of a word is not.
        last_word = "".join(source(left).split()[-1:])
        return source(right).startswith(("<", ">", "&")) and not re.fullmatch(r"\d+|\{.*\}", last_word)
    if right.type == "comment":
        return left.type == ";"
    is_keyword = not left.is_named and re.fullmatch(r"[a-z]+|[{!]", left.type)
    return not (both_named or is_keyword or parent.type in SIMPLE) or right.type in (";", ")", "&", "|")


def read_redirects(nodes: list[Node], reader: WordReader, data: bytes) -> tuple[list[Word], Word | None]:
    """Records them. Returns the arguments that stand among them, and the text given as input."""
    arguments: list[Word] = []
    stdin = None
    for node in nodes:
        if node.type == "file_redirect":
            extra = _file(node, reader)
        elif node.type == "heredoc_redirect":
            stdin, extra = _here_document(node, reader, data), node.children_by_field_name("argument")
        else:
            texts = [reader.word(child) for child in node.named_children if child.type != "file_descriptor"]
            stdin, extra = texts[-1] if texts else None, []
        arguments += [word for child in extra for word in reader.words(child)]
    return arguments, stdin


def _file(node: Node, reader: WordReader) -> list[Node]:
    operator = next(child.type for child in node.children if not child.is_named)
    descriptor = node.child_by_field_name("descriptor")
    destinations = node.children_by_field_name("destination")
    if operator in (">&-", "<&-"):
        return destinations
    # A file that is open for reading as descriptor 2 can be written through /dev/stderr.
    understood = operator in WRITING or (operator == "<" and descriptor is None)
    if not understood or not destinations or (descriptor and not source(descriptor).isdigit()):
        reader.script.doubt(shown(source(node)))
    for target in reader.words(destinations[0]) if destinations else []:
        if operator == ">&" and re.fullmatch(r"\d*-?", target.text):
            if target.text not in ("1", "2", "-"):
                reader.script.doubt(shown(source(node)))
        else:
            if operator == ">&" and not re.fullmatch(r"[\w./-]+", target.text):
                reader.script.doubt(shown(source(node)))  # Bash expands this target twice.
            reader.script.redirects.append(Redirect(target, reader.directory, operator in WRITING))
    return destinations[1:]


def _here_document(node: Node, reader: WordReader, data: bytes) -> Word:
    parts = {child.type: child for child in node.children}
    start, body, end = (parts.get(f"heredoc_{name}") for name in ("start", "body", "end"))
    marker = re.fullmatch(r"""(['"]?)([\w.-]+)\1""", source(start)) if start else None
    if not (start and body and end and marker):
        reader.script.doubt("a here-document")
        return Word("", known=False)
    first_line_end = data.find(b"\n", start.end_byte)
    indent = rb"\t*" if "<<-" in parts else b""
    closing = re.compile(rb"^%s%s$" % (indent, re.escape(marker[2].encode())), re.MULTILINE)
    close = closing.search(data, first_line_end + 1)
    text = data[first_line_end + 1 : close.start() if close else None].decode(errors="replace")
    heading = [child for child in node.children if child not in (body, end)]
    if (
        not close
        or close.end() != end.end_byte
        or heading[-1].end_byte > first_line_end
        or data[heading[-1].end_byte : first_line_end].strip(b" \t")
    ):
        reader.script.doubt("where a here-document ends")
    if marker[1] or (is_inert(text) and "\\" not in text):
        return Word(text)
    if "\\\n" in text or not is_inert(re.sub(rf"(\\.)|{VARIABLE}", lambda match: match[1] or " ", text)):
        reader.script.doubt("the substitutions in a here-document")
        reader.enter(body)
    return Word(text, known=False)


class TooComplex(Exception):
    pass


@cache
def _language() -> Language:
    return Language(tree_sitter_bash.language())


def analyse(text: str, directory: str | None, script: ShellScript | None = None) -> ShellScript:
    script = ShellScript() if script is None else script
    if len(text) > MAX_LENGTH:
        script.doubt(f"a command of more than {MAX_LENGTH} characters")
        return script
    data = text.encode(errors="replace")
    if data.decode() != text:
        script.doubt("bytes that are not UTF-8")
    data = _DASH_BEFORE_HEREDOC.sub(rb"\1\\-", data)
    root = Parser(_language()).parse(data).root_node
    if misread := misreading(root, data):
        script.doubt(misread)
    try:
        _Walker(script, data).statement(root, frozenset({directory}))
    except (RecursionError, TooComplex):
        script.doubt("so many commands, or such deep nesting")
    return script


class _Walker:
    def __init__(self, script: ShellScript, data: bytes) -> None:
        self.script = script
        self.data = data
        self.steps = 0
        self.variables = {
            name: value
            for name, value in (("HOME", os.path.expanduser("~")), ("PWD", ""))
            if not re.search(rf"(?<![$\w{{]){name}\b", data.decode())
        }

    def statement(self, node: Node, start: Directories) -> Directories:
        """Returns where the shell may be afterwards."""
        succeeded, failed = start, start
        for pipeline in pipelines(node):
            # A command that seems unreachable is judged all the same.
            here = {"&&": succeeded, "||": failed, "": start}[pipeline.operator] or succeeded | failed
            upstream: tuple[str, ...] = ()
            good, bad = here, here
            for stage in pipeline.stages:
                count = len(self.script.commands)
                outcome = self._stage(stage, here, upstream)
                upstream += tuple(command.name for command in self.script.commands[count:])
                good, bad = outcome if len(pipeline.stages) == 1 else (here, here)
            good, bad = (bad, good) if pipeline.negated else (good, bad)
            succeeded = good | succeeded if pipeline.operator == "||" else good
            failed = bad | failed if pipeline.operator == "&&" else bad
        return succeeded | failed

    def _stage(
        self, stage: Stage, start: Directories, upstream: tuple[str, ...]
    ) -> tuple[Directories, Directories]:
        """Returns where the shell is if the stage succeeds, and if it fails."""
        node = stage.node
        succeeded: Directories = frozenset()
        failed = start if stage.redirects else succeeded
        for directory in sorted(start, key=str):
            self.steps += 1
            if self.steps > MAX_STEPS:
                raise TooComplex
            reader = self._reader(directory)
            extra, stdin = read_redirects(stage.redirects, reader, self.data)
            if node and node.type in SIMPLE:
                words, assignments = self._words(node, reader)
                command = ShellCommand((*words, *extra), directory, assignments, stdin, upstream)
                good, bad = after(command, self.script.commands)
                self.script.commands.append(command)
            else:
                if extra or stdin:
                    self.script.doubt("words after a redirection")
                good = bad = self._compound(node, directory) if node else frozenset({directory})
            succeeded, failed = succeeded | good, failed | bad
        return succeeded, failed

    def _reader(self, directory: str | None) -> WordReader:
        def enter(node: Node) -> None:
            if node.type in SUBSHELLS:
                self._sequence(node, frozenset({directory}))
            else:
                self._salvage(node, directory)

        return WordReader(self.script, directory, self.variables, enter)

    def _words(self, node: Node, reader: WordReader) -> tuple[list[Word], int]:
        if node.type == "variable_assignment":
            return [reader.word(node)], 1
        if node.type == "test_command":
            return self._test(node, reader), 0
        words: list[Word] = []
        assignments = 0
        for child in node.children:
            if child.type == "variable_assignment":
                assignments += len(words) == assignments
                words.append(reader.word(child))
            elif child.type not in REDIRECTS:
                if child.type == "command_name" and re.fullmatch(KEYWORDS, source(child)):
                    self.script.doubt(shown(source(child)))
                words += reader.words(child)
        return words or [Word("", known=False)], assignments

    def _test(self, node: Node, reader: WordReader) -> list[Word]:
        leaves, pending = [], [node]
        while pending:
            part = pending.pop()
            if part is node or part.type in TEST_NODES:
                pending += reversed(part.children)
            else:
                leaves.append(part)
        gaps = [self.data[left.end_byte : right.start_byte] for left, right in pairwise(leaves)]
        if not all(gap and not gap.strip(b" \t") for gap in gaps):
            self.script.doubt(shown(source(node)))
        return [word for leaf in leaves for word in reader.words(leaf)]

    def _compound(self, node: Node, directory: str | None) -> Directories:
        start = frozenset({directory})
        if node.type in BLOCKS:
            return self._sequence(node, start)
        if node.type == "subshell":
            self._sequence(node, start)
            return start
        if node.type == "for_statement":
            return self._for(node, directory)
        if node.type in BRANCHES:
            return self._unordered(node, start)
        self.script.doubt(shown(source(node)))
        self._salvage(node, directory)
        return start | {None} if re.search(r"\b(cd|pushd|popd)\b", source(node)) else start

    def _sequence(self, node: Node, here: Directories) -> Directories:
        for child in node.children:
            if not re.fullmatch(PUNCTUATION, child.type):
                end = self.statement(child, here)
                in_background = child.next_sibling and child.next_sibling.type == "&"
                here = here if in_background else end
        return here

    def _unordered(self, node: Node, start: Directories) -> Directories:
        """For statements that may run any number of times: after a `cd` among them, nowhere is sure."""
        count = len(self.script.commands)
        self._sequence(node, start)
        moves = any({"cd", "pushd", "popd"} & {*c.expanded[:3]} for c in self.script.commands[count:])
        if moves and None not in start:
            return start | self._sequence(node, start | {None}) | {None}
        return start

    def _for(self, node: Node, directory: str | None) -> Directories:
        start, reader = frozenset({directory}), self._reader(directory)
        variable, body = node.child_by_field_name("variable"), node.child_by_field_name("body")
        if not variable or not body or node.children[0].type != "for":
            self.script.doubt(shown(source(node)))
            self._salvage(node, directory)
            return start
        name = source(variable)
        values = [word for child in node.children_by_field_name("value") for word in reader.words(child)]
        for value in values or [Word("$1", known=False)]:
            self.script.commands.append(
                ShellCommand((Word(f"{name}={value.text}", value.known),), directory, 1)
            )
        reassigned = re.search(
            rf"(?<![$\w{{]){re.escape(name)}(\+?=|\[| in\b)|{SETS_VARIABLES}", source(body)
        )
        if reassigned or not 0 < len(values) <= MAX_LOOP_VALUES or not all(word.known for word in values):
            return self._unordered(body, start)
        end = start
        for value in values:
            self.variables[name] = value.text
            end |= self._unordered(body, start)
        self.variables.pop(name, None)
        return end

    def _salvage(self, node: Node, directory: str | None) -> None:
        """Finds what commands it can in something not understood, since a deny rule may name one."""
        for child in node.named_children:
            if child.type in SUBSHELLS:
                self._sequence(child, frozenset({directory}))
            elif child.type in STATEMENTS:
                self.statement(child, frozenset({directory}))
            else:
                self._salvage(child, directory)
