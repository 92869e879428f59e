"""Which programs a workflow's scripts name, as far as that can be told without running them."""

import re
from collections.abc import Iterator
from contextlib import suppress

from mewcode.base.errors import PhaseFailure
from mewcode.config.project import TASKS
from mewcode.engine.preflight import NotKnownYet, Preflight
from mewcode.project.project import project_at
from mewcode.spec.loader import Definition

_BUILTINS = (
    "alias bg break builtin caller cd command compgen continue declare dirs disown echo enable eval exec "
    "exit export false fg getopts hash jobs kill let local mapfile popd printf pushd pwd read readarray "
    "readonly return set shift shopt source test time times trap true type typeset ulimit umask unalias "
    "unset wait"
)


def programs_of(definition: Definition, preflight: Preflight | None) -> list[str]:
    found: set[str] = set()
    for phase in definition.phases.values():
        if preflight and phase.kind == "check":
            found.update(_beyond_the_project(getattr(phase, "command", ""), preflight))
        if not isinstance(script := getattr(phase, "run", None), str):
            continue
        found.update(_named_in(script))
        variables = getattr(phase, "env", {})
        for name in re.findall(r'\beval "\$(\w+)"', script):
            with suppress(NotKnownYet, PhaseFailure):
                if preflight and name in variables:
                    found.update(_named_in(str(preflight.render(variables[name]) or "")))
    for child in definition.called.values():
        found.update(programs_of(child, None))
    return sorted(found)


def _beyond_the_project(written: str, preflight: Preflight) -> Iterator[str]:
    """A check has the project's own programs too."""
    folders = project_at(preflight.directory, preflight.config).folders.programs()
    with suppress(NotKnownYet, PhaseFailure):
        if (command := preflight.render(written).strip()) not in TASKS:
            yield from (
                name for name in _named_in(command) if not any((each / name).exists() for each in folders)
            )


def _named_in(script: str) -> Iterator[str]:
    """Not those that the script defines, or looks for before it uses them."""
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    tree = Parser(Language(tree_sitter_bash.language())).parse(script.encode(errors="replace"))
    known = {*_BUILTINS.split(), *re.findall(r"\b(?:command -v|which|type|hash) +([\w.+-]+)", script)}
    names: set[str] = set()
    nodes = [tree.root_node]
    while nodes:
        nodes += (node := nodes.pop()).children
        if node.type in ("command", "function_definition") and (name := node.child_by_field_name("name")):
            (names if node.type == "command" else known).add((name.text or b"").decode(errors="replace"))
    return (name for name in names - known if re.fullmatch(r"\w[\w.+-]*", name))
