"""Draws a workflow as a Mermaid flowchart."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

from mewcode.spec.phase import Phase
from mewcode.spec.workflow import Workflow
from mewcode_cli.common.display.text import one_line
from mewcode_steps.kinds.call import CallPhase
from mewcode_steps.kinds.for_each import ForEachPhase
from mewcode_steps.kinds.loop import LoopPhase
from mewcode_steps.kinds.parallel import ParallelPhase

ENDINGS = ("stop", "fail")
DECISION = "{{{}}}"
SHAPES = {"ask": "[/{}/]", "wait": "[/{}/]", "publish": "[[{}]]", "stop": "([{}])", "fail": "([{}])"}
# Inside quotes Mermaid still reads HTML, Markdown, icons, maths, comments and the word `direction`,
# and it uses U+FB02 to mark entities.
_SYNTAX = re.compile(r"[^\w .,'()=/?!-]|\ufb02|(?<![^\W_])_|_(?![^\W_])|(?<=direction) |^-|(?<=\d)[.)](?= )")


class Exit(NamedTuple):
    """The tail of an arrow whose head is not drawn yet."""

    node: str
    label: str = ""


def flowchart(workflow: Workflow) -> str:
    chart = _Chart()
    exits = chart.workflow(workflow, [Exit(chart.node("start", shape="(({}))"))])
    chart.connect(exits, chart.node("end", shape="(({}))"))
    return "\n".join(["flowchart TD", *chart.nodes, *chart.arrows])


def quoted(*lines: str) -> str:
    """A label in which every character stands for itself."""
    shown = (one_line(line, 80) for line in lines if line.strip())
    return '"' + "<br>".join(_SYNTAX.sub(lambda match: f"#{ord(match[0])};", line) for line in shown) + '"'


class _Chart:
    """Nodes are numbered, since a phase's id may be a word of Mermaid's, or recur in a called workflow."""

    def __init__(self) -> None:
        self.nodes: list[str] = []
        self.arrows: list[str] = []
        self._numbers = count()
        self._indent = "  "

    def node(self, *lines: str, shape: str = "[{}]") -> str:
        name = f"n{next(self._numbers)}"
        self.nodes.append(self._indent + name + shape.replace("{}", quoted(*lines)))
        return name

    def connect(self, exits: Sequence[Exit], head: str, arrow: str = "-->") -> None:
        for tail, label in exits:
            self.arrows.append(f"  {tail} {arrow}{f'|{quoted(label)}|' if label else ''} {head}")

    def workflow(self, workflow: Workflow, exits: list[Exit]) -> list[Exit]:
        ended: list[Exit] = []
        exits = self._sequence(workflow.phases, exits, ended) + ended
        if not workflow.finally_:
            return exits
        with self._box("finally"):
            entry = self.node("after success, failure or a spent budget", shape="([{}])")
            self.connect(exits, entry)
            ended = []
            return self._sequence(workflow.finally_, [Exit(entry)], ended) + ended

    @contextmanager
    def _box(self, title: str) -> Iterator[None]:
        outer = self._indent
        self.nodes.append(f"{outer}subgraph n{next(self._numbers)}[{quoted(title)}]")
        self._indent += "  "
        yield
        self._indent = outer
        self.nodes.append(f"{outer}end")

    def _step(self, exits: Sequence[Exit], *lines: str, shape: str = "[{}]") -> str:
        name = self.node(*lines, shape=shape)
        self.connect(exits, name)
        return name

    def _sequence(self, phases: Sequence[Phase], exits: list[Exit], ended: list[Exit]) -> list[Exit]:
        """`ended` collects the phases that end the workflow."""
        for phase in phases:
            exits = self._phase(phase, exits, ended)
        return exits

    def _phase(self, phase: Phase, exits: list[Exit], ended: list[Exit]) -> list[Exit]:
        if not phase.condition:
            return self._body(phase, exits, ended)
        test = self._step(exits, f"if {phase.condition}", shape=DECISION)
        return [*self._body(phase, [Exit(test, "yes")], ended), Exit(test, "no")]

    def _body(self, phase: Phase, exits: list[Exit], ended: list[Exit]) -> list[Exit]:
        if not phase.inner():
            lines = (phase.id, ", ".join([phase.kind, *_options(phase)]), phase.description)
            name = self._step(exits, *lines, shape=SHAPES.get(phase.kind, "[{}]"))
            if phase.kind in ENDINGS:
                ended.append(Exit(name))
                return []
            return [Exit(name)]
        kind = f"call {phase.call.name}" if isinstance(phase, CallPhase) else phase.kind
        with self._box(f"{phase.id} ({', '.join([kind, *_options(phase)])})"):
            if isinstance(phase, CallPhase):
                return self.workflow(phase.call.workflow, exits)
            if isinstance(phase, ParallelPhase):
                return self._branches(phase, exits, ended)
            if isinstance(phase, LoopPhase | ForEachPhase):
                return self._rounds(phase, exits, ended)
            return self._sequence(phase.inner(), exits, ended)

    def _branches(self, phase: ParallelPhase, exits: list[Exit], ended: list[Exit]) -> list[Exit]:
        branches = phase.parallel.phases
        fork = [Exit(self._step(exits, "isolated" if phase.parallel.isolate else "together", shape="([{}])"))]
        by_id = {child.id: child for child in branches}
        after: dict[str, list[Exit]] = {}
        for name in branches.in_order():
            needed = [each for need in dict.fromkeys(branches.needs[name]) for each in after[need]]
            after[name] = self._phase(by_id[name], needed if branches.needs[name] else fork, ended)
        inner = {need for needs in branches.needs.values() for need in needs}
        return [each for name in by_id if name not in inner for each in after[name]]

    def _rounds(self, phase: LoopPhase | ForEachPhase, exits: list[Exit], ended: list[Exit]) -> list[Exit]:
        if isinstance(phase, LoopPhase):
            spec, most = phase.loop, "unlimited" if phase.loop.max == math.inf else phase.loop.max
            opening, keep_if = ["each iteration"], spec.keep_if
            closing = [f"until {spec.until}" if spec.until else "again?", f"max {most}" if most else ""]
        else:
            each = phase.for_each
            items = each.items if isinstance(each.items, str) else f"a list of {len(each.items)}"
            opening, keep_if, closing = [f"each {each.name} of {items}"], each.keep_if, ["more items?"]
            opening += [f"{each.concurrency} at a time"] if each.concurrency != 1 else []
            opening += ["isolated"] if each.isolate else []
        first = self._step(exits, *opening, shape="([{}])")
        exits = self._sequence(phase.children(), [Exit(first)], ended)
        last = self._step(exits, f"keep if {keep_if}" if keep_if else "", *closing, shape=DECISION)
        self.connect([Exit(last, "repeat")], first, "-.->")
        return [Exit(last, "done")]


def _options(phase: Phase) -> list[str]:
    retries = [f"retry {phase.retry.max}"] if phase.retry and phase.retry.max else []
    return retries + (["may fail"] if phase.allow_failure else [])
