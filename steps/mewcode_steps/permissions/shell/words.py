"""Turns syntax nodes into the words that Bash would pass to a command.

tree-sitter overlooks some substitutions and misplaces some word ends without reporting an error,
so the text of every node is checked here too.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from tree_sitter import Node

from mewcode_steps.permissions.decision import shown
from mewcode_steps.permissions.shell.expansion import expand, quoted, unquoted
from mewcode_steps.permissions.shell.script import PIPE, ShellScript, Word

PLAIN_NODES = frozenset(
    {"word", "number", "brace_expression", "variable_name", "test_operator", "extglob_pattern", "regex"}
)
VARIABLE = r"\$(?:([A-Za-z_]\w*|[\d?$!#@*-])|\{([A-Za-z_]\w*|\d+)\})"
VARIABLE_WITH_TEXT = r"\$\{[A-Za-z_]\w*(?::?[-+]|##?|%%?)[\w./*, -]*\}"
ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\"}


def source(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def is_inert(text: str) -> bool:
    """Whether text that stands in double quotes holds no expansion."""
    return not re.search(r"`|\$[\w({\[?$!#@*\\-]", re.sub(r"\\[^\n]", "  ", text))


@dataclass
class WordReader:
    script: ShellScript
    directory: str | None
    variables: Mapping[str, str]
    enter: Callable[[Node], None]
    """Analyses the commands in a substitution."""
    _known: bool = field(default=True, init=False)

    def words(self, node: Node) -> list[Word]:
        self._known = True
        text = self._text(node)
        if node.type == "process_substitution":
            return [Word(PIPE, pattern=source(node))]
        # Empty quotes leave no mark, yet change what `~` and `{` mean.
        if re.search("''|\"\"", source(node)) and {*re.sub(r"\\.", "", text)} & {*"~{["}:
            self._known = False
        return expand(text, self.directory) if self._known else [Word(unquoted(text), known=False)]

    def word(self, node: Node) -> Word:
        """Where Bash expands no braces or globs."""
        self._known = True
        text = self._text(node)
        return Word(unquoted(text), self._known and not re.search(r"(^|[=:])~", text))

    def _text(self, node: Node) -> str:
        text = source(node)
        if node.type in PLAIN_NODES or not node.is_named:
            if re.search(r"""[ \t\n;&|<>()`$"'\\]""", re.sub(r"\\[^\n]", "", text)):
                return self._unclear(node)
            return text
        if node.type in ("concatenation", "command_name", "variable_assignment"):
            if "".join(map(source, node.children)) != text:
                return self._unclear(node)
            return "".join(map(self._text, node.children))
        if node.type == "raw_string":
            return quoted(text[1:-1])
        if node.type == "ansi_c_string" and re.fullmatch(r"\$'(?:[^\\']|\\[ntr\\])*'", text):
            return quoted(re.sub(r"\\(.)", lambda escape: ESCAPES[escape[1]], text[2:-1]))
        if node.type == "string":
            return self._string(node)
        if node.type == "process_substitution":
            self.enter(node)
            return PIPE
        return self._expansion(node, in_quotes=False)

    def _string(self, node: Node) -> str:
        data, parts, position = node.text or b"", [], 1
        for child in node.named_children:
            if child.type != "string_content":
                start = child.end_byte - node.start_byte - len((child.text or b"").lstrip())
                parts += [self._literal(node, data[position:start]), self._expansion(child, in_quotes=True)]
                position = child.end_byte - node.start_byte
        if not re.fullmatch(rb'".*"', data, re.DOTALL):
            return self._unclear(node)
        return "".join(parts) + self._literal(node, data[position:-1])

    def _literal(self, node: Node, data: bytes) -> str:
        text = data.decode(errors="replace")
        unescaped = re.sub(r"\\.", "", text, flags=re.DOTALL)
        if not is_inert(text) or {*unescaped} & {*'"\\'}:
            return self._unclear(node)
        return quoted(re.sub(r'\\([$`"\\])|\\\n', lambda escape: escape[1] or "", text))

    def _expansion(self, node: Node, *, in_quotes: bool) -> str:
        text = source(node).lstrip() if in_quotes else source(node)
        if node.type == "command_substitution":
            if not re.fullmatch(r"\$\((?!\().*\)|`[^`\\#'\"]*`", text, re.DOTALL):
                return self._unclear(node)
            self.enter(node)
        elif variable := re.fullmatch(VARIABLE, text, re.ASCII):
            name = variable[1] or variable[2]
            value = self.directory if name == "PWD" and "PWD" in self.variables else self.variables.get(name)
            if value and (in_quotes or not re.search(r"[\s*?\[\\]", value)):
                return quoted(value)
        elif not re.fullmatch(rf"{VARIABLE_WITH_TEXT}|\$\(\([\d\s+*/%-]*\)\)", text):
            # Arithmetic and subscripts run commands that are stored in variables.
            return self._unclear(node)
        self._known = False
        return quoted(text)

    def _unclear(self, node: Node) -> str:
        self.script.doubt(shown(source(node)))
        self.enter(node)
        self._known = False
        return quoted(source(node))
