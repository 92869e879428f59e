"""Writes the best definitions that fit a number of tokens, grouped by file."""

from collections.abc import Mapping, Sequence

from mewcode_steps.agent.repo_map.ranking import Key
from mewcode_steps.agent.repo_map.symbols import Definition, Symbols
from mewcode_steps.agent.tokens import estimate_tokens

MAX_MISSES = 20


def write_outline(
    files: Mapping[str, Symbols], ranked: Sequence[Key], labels: Mapping[str, str], tokens: int
) -> tuple[str, int]:
    """The text, and how many definitions it has. A member brings the lines of what holds it."""
    chosen: dict[str, dict[int, str]] = {}
    misses = 0
    for name, position in ranked:
        shown = chosen.get(name, {})
        chain = _chain(files[name].definitions, position)
        new = {
            at: f"{' ' * depth}{each.line} {each.signature}"
            for depth, (at, each) in enumerate(chain, 1)
            if at not in shown
        }
        cost = sum(
            estimate_tokens(f"{line}\n") for line in (*new.values(), *([] if shown else [labels[name]]))
        )
        if cost <= tokens:
            tokens, chosen[name] = tokens - cost, shown | new
        elif (misses := misses + 1) > MAX_MISSES:
            break
    lines = [
        line for name, shown in chosen.items() for line in (labels[name], *map(shown.get, sorted(shown)))
    ]
    return "\n".join(map(str, lines)), sum(map(len, chosen.values()))


def _chain(definitions: Sequence[Definition], position: int) -> list[tuple[int, Definition]]:
    """The outermost first."""
    chain = []
    while position >= 0:
        chain.append((position, definitions[position]))
        position = definitions[position].parent
    return chain[::-1]
