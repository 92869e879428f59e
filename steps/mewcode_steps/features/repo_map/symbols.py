"""What one source file defines, and which names it uses."""

import importlib
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from tree_sitter import Language as Syntax
from tree_sitter import Node, Parser

from mewcode_steps.features.repo_map.languages import Grammar, Language

MAX_SIGNATURE_CHARACTERS = 140
MAX_NESTING = 30
_DOUBLE_QUOTED = r'''"""[\s\S]*?"""|"(?:[^"\\\n]|\\.)*+"'''
_STRING = _DOUBLE_QUOTED + r"|'(?:[^'\\\n]|\\.)*+'"
_NAME = re.compile(r"[^\W\d]\w*")
_USE = re.compile(r"(?:\.|->|::)?[^\W\d]\w+")
_IMPORTED = re.compile(r"""(?:from|import|include|require\w*)[ (]*["']([^"'\n]+)|^\s*"([\w./-]+)"$""", re.M)
_FROM = re.compile(r"\nfrom ([\w.]+)")
_ALL = re.compile(r"^__all__\b[^=\n]*= *[\[(]([^\])]*)", re.M)
_STAR = re.compile(r"^(?:from \.\S* import|export|pub use \S+::) ?\*", re.M)
_KEYWORD = re.compile(
    r"(?P<indent>[ \t]*)(?:@?[a-z]+ +){0,5}?"
    r"(?:(?P<scope>class|interface|object|trait|struct|enum(?: class)?|protocol|extension|actor|defmodule)"
    r"|fun|func|function|defp?|defmacro|typealias) +(?:func +|<[^>]*> *)?(?:\w+[.:])*(?P<name>[^\W\d]\w*)"
)
_VALUES = ("assignment", "variable_declarator", "assignment_expression", "const_spec", "var_spec")


class Symbol(NamedTuple):
    name: str
    """Empty for a block that only holds members, such as Rust's `impl`."""
    line: int
    signature: str
    parent: int
    """The index of the definition that holds it, or -1."""
    is_method: bool
    is_value: bool = False
    """A constant or variable."""


class Symbols(NamedTuple):
    definitions: list[Symbol]
    uses: str
    """Names between spaces. A member has a leading dot, and a step of an import's path a slash.

    `!` marks one that is listed in `__all__`, and `*` alone says that the file passes on all that it imports.
    """


def read_symbols(text: str, language: Language) -> Symbols:
    if language.grammar:
        definitions = _Outliner(text.encode(errors="replace"), language.grammar).definitions
    else:
        definitions = _by_keywords(text, language.comment)
    code = _FROM.sub("\n", _noise(language).sub(" ", f"\n{text}"))
    uses = {use if use[0] not in "-:" else f".{use[2:]}" for use in set(_USE.findall(code))}
    imported = (_FROM if language.family == "python" else _IMPORTED).findall(f"\n{text}")
    uses.update(f"/{word}" for word in _NAME.findall(" ".join(map("".join, imported)).replace("-", "_")))
    uses.update(f"!{word}" for word in _NAME.findall(" ".join(_ALL.findall(text))))
    uses.update("*" if _STAR.search(text) else "")
    return Symbols(definitions, " ".join(sorted(uses)))


@cache
def _noise(language: Language) -> re.Pattern[str]:
    """Comments and strings, whose words refer to nothing."""
    block = r"/\*[\s\S]*?(?:\*/|\Z)" if language.comment == "//" else r"'''[\s\S]*?'''"
    # In Rust an apostrophe starts a lifetime; in a shell, commands stand within double quotes.
    strings = {"rust": r"'\\?.'|" + _DOUBLE_QUOTED, "shell": r"'[^'\n]*'"}
    return re.compile(rf"{block}|{language.comment}.*|{strings.get(language.family, _STRING)}")


@cache
def _parser(grammar: Grammar) -> Parser:
    return Parser(Syntax(getattr(importlib.import_module(grammar.module), grammar.loader)()))


class _Outliner:
    def __init__(self, source: bytes, grammar: Grammar) -> None:
        self.definitions: list[Symbol] = []
        self._source = source
        self._overloaded: tuple[str, int] | None = None
        self._breaks = [match.start() for match in re.finditer(b"\n", source)]
        self._leaves, self._scopes = set(grammar.leaves.split()), set(grammar.scopes.split())
        self._wrappers = {"ERROR", *grammar.wrappers.split()}
        self._strings = _DOUBLE_QUOTED if grammar.module == "tree_sitter_rust" else _STRING
        tree = _parser(grammar).parse(source)
        self._visit(tree.root_node, -1, 0)

    def _visit(self, node: Node, parent: int, depth: int) -> None:
        for child in node.named_children if depth < MAX_NESTING else ():
            kind = child.type
            if kind in self._wrappers:
                self._visit(child, parent, depth + 1)
            elif kind in self._scopes:
                is_mention = kind.endswith("_specifier") and not child.child_by_field_name("body")
                if not is_mention and self._add(child, parent):
                    self._visit(child, len(self.definitions) - 1, depth + 1)
            elif kind in self._leaves and not (kind in _VALUES and parent >= 0):
                self._add(child, parent)

    def _add(self, node: Node, parent: int) -> bool:
        named = _name_node(node)
        if named is None or not (words := _NAME.findall(self._text(named.start_byte, named.end_byte))):
            return False
        value = node.child_by_field_name("value") or node.child_by_field_name("right")
        if node.type in _VALUES and not self._is_own_value(node, named, value):
            return False
        body = node.child_by_field_name("body") or (value and (value.child_by_field_name("body") or value))
        start = self._source.rfind(b"\n", 0, named.start_byte) + 1
        start = max(start, *(self._source.rfind(mark, start, node.start_byte) + 1 for mark in (b"{", b";")))
        signature = self._text(start, body.start_byte if body else node.end_byte)
        if node.type == "type_definition" and start > node.start_byte:
            signature = f"typedef {words[-1]}"
        name = "" if node.type == "impl_item" else words[-1]
        is_method = node.type == "method_declaration" or (parent >= 0 and node.type in self._leaves)
        line = bisect_left(self._breaks, named.start_byte) + 1
        is_value = node.type in _VALUES and not (value and "function" in value.type)
        if self._overloaded == (name, parent) and node.type in self._leaves:
            self.definitions.pop()
        # One of several forms gives way to the next, and the last is the implementation.
        outer = node.parent if node.parent and node.parent.type == "decorated_definition" else node
        decorators = self._text(outer.start_byte, node.start_byte)
        is_form = node.type.endswith("_signature") or re.search(r"[@.]overload\b", decorators)
        self._overloaded = (name, parent) if is_form else None
        self.definitions.append(
            Symbol(name, line, _tidy(signature, self._strings) or name, parent, is_method, is_value)
        )
        return True

    def _is_own_value(self, node: Node, named: Node, value: Node | None) -> bool:
        """Not an import, a pattern, or a change to some other object."""
        if node.type == "assignment_expression":
            return value is not None and "function" in value.type
        is_import = value is not None and self._source.startswith(b"require(", value.start_byte)
        return named.type == "identifier" and not is_import

    def _text(self, start: int, end: int) -> str:
        return self._source[start : min(end, start + 2000)].decode(errors="replace")


def _name_node(node: Node) -> Node | None:
    if node.type == "impl_item":
        return node.child_by_field_name("type")
    named = node.child_by_field_name("name") or node.child_by_field_name("left")
    if named or not (declarators := list(_declarators(node))):
        return named
    # In C the name lies within its declarators. Only functions and types belong in an outline.
    is_function = any(each.type == "function_declarator" for each in declarators)
    return declarators[-1] if is_function or node.type == "type_definition" else None


def _declarators(node: Node) -> Iterator[Node]:
    while inner := node.child_by_field_name("declarator") or (
        node.named_children[-1] if node.type.endswith("_declarator") and node.named_children else None
    ):
        yield (node := inner)


def _tidy(signature: str, strings: str = _STRING) -> str:
    """One line. Long strings go, since a cut could leave half a secret."""
    signature = re.sub(strings, lambda found: found[0] if len(found[0]) < 9 else '"..."', signature)
    signature = re.sub(r"(?m)\s(?:#|//)\s.*|\\$[\s\S]*|\{\s*$[\s\S]*?(?:^\s*\}|\Z)", "", signature)
    signature = re.sub(r"(?<=\() |,? (?=\))", "", " ".join(signature.split())).rstrip(" :;={")
    if len(signature) > MAX_SIGNATURE_CHARACTERS:
        signature = signature[:MAX_SIGNATURE_CHARACTERS] + "..."
    return re.sub(r"[\x00-\x1f\x7f]", "", signature)


def _by_keywords(text: str, comment: str) -> list[Symbol]:
    definitions: list[Symbol] = []
    holders: list[tuple[int, int, bool]] = []
    for number, line in enumerate(text.split("\n"), 1):
        if not (found := _KEYWORD.match(line[:500])):
            continue
        while holders and holders[-1][0] >= len(found["indent"]):
            holders.pop()
        _, parent, holds_members = holders[-1] if holders else (0, -1, True)
        if holds_members:
            holders.append((len(found["indent"]), len(definitions), bool(found["scope"])))
            signature = _tidy(re.split(rf"\{{| = | do\b| {comment} ", line[:2000])[0])
            is_method = parent >= 0 and not found["scope"]
            definitions.append(Symbol(found["name"], number, signature, parent, is_method))
    return definitions
