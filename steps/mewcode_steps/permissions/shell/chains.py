"""Lays out `&&`, `||` and `|` as Bash groups them.

tree-sitter hangs the redirection in `a && b > f | c` on `a && b`, and files whatever follows a
here-document's marker under the here-document.
"""

from dataclasses import dataclass, field

from tree_sitter import Node

REDIRECTS = frozenset({"file_redirect", "heredoc_redirect", "herestring_redirect"})
ASSIGNMENTS = frozenset({"variable_assignment", "variable_assignments"})
SIMPLE = ASSIGNMENTS | {"command", "test_command", "declaration_command", "unset_command"}
SUBSHELLS = frozenset({"subshell", "command_substitution", "process_substitution"})
OPERATORS = frozenset({"&&", "||", "|", "|&", "!"})
CHAINS = frozenset({"list", "pipeline", "negated_command", "redirected_statement"})


@dataclass
class Stage:
    node: Node | None
    """None for redirections with no command."""
    redirects: list[Node] = field(default_factory=list)


@dataclass
class Pipeline:
    operator: str
    """What joins it to the one before: `&&`, `||`, or nothing."""
    negated: bool = False
    stages: list[Stage] = field(default_factory=list)


def pipelines(node: Node) -> list[Pipeline]:
    chain = [Pipeline("")]
    open_stage: Stage | None = None
    pending = [node]
    while pending:
        part = pending.pop()
        if part.type in CHAINS:
            pending += reversed(part.children)
        elif part.type in REDIRECTS:
            if open_stage is None:
                chain[-1].stages.append(open_stage := Stage(None))
            open_stage.redirects.append(part)
            pending += reversed(_after_marker(part))
        elif part.type in OPERATORS:
            open_stage = None
            if part.type == "!":
                chain[-1].negated = not chain[-1].negated
            elif part.type in ("&&", "||"):
                chain.append(Pipeline(part.type))
        elif part.type != "comment":
            chain[-1].stages.append(open_stage := Stage(part))
            if part.type == "command":
                pending += reversed([child for child in part.children if child.type in REDIRECTS])
    return chain


def _after_marker(redirect: Node) -> list[Node]:
    if redirect.type != "heredoc_redirect":
        return []
    continuing = REDIRECTS | OPERATORS | {"pipeline"}
    right = redirect.children_by_field_name("right")
    return [child for child in redirect.children if child.type in continuing or child in right]
