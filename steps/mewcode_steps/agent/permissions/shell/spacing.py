"""Finds places where tree-sitter ends a word, a line or a comment differently from Bash."""

import re
from itertools import pairwise

from tree_sitter import Node

from mewcode_steps.agent.permissions.decision import shown
from mewcode_steps.agent.permissions.shell.chains import REDIRECTS, SIMPLE
from mewcode_steps.agent.permissions.shell.words import source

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
