"""The protocol that every kind of phase implements, and the options that they all have."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field, PlainValidator, ValidationInfo, WithJsonSchema, model_validator
from pydantic_core import core_schema

from mewcode.base import plugins
from mewcode.base.errors import ERROR_KINDS, suggest
from mewcode.base.units import Duration
from mewcode.expressions.fields import Condition, Identifier, Nested, Templated
from mewcode.expressions.shapes import ANYTHING, SCALAR, Shape, scalars
from mewcode.files.model import FileModel
from mewcode.files.reader import Reading
from mewcode.files.validation import Finding, keys_of
from mewcode.journal.budget import Budget
from mewcode.workspace.acts import Act

if TYPE_CHECKING:
    from mewcode.engine.context import Context
    from mewcode.engine.preflight import Preflight
    from mewcode.engine.rewind import Rewinder
    from mewcode.spec.checker import Checker

KINDS = "mewcode.kinds"
COMMON_FIELDS: Mapping[str, Shape] = {
    "ok": SCALAR,
    "status": SCALAR,
    "error": scalars("kind", "message"),
    "usage": scalars("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "usd"),
}


class Retry(FileModel):
    model_config = FileModel.model_config | {"json_schema_extra": {"type": ["object", "integer", "string"]}}

    max: Templated[Annotated[int, Field(ge=0)]] = 0
    delay: Templated[Duration] = 0

    @model_validator(mode="before")
    @classmethod
    def _from_count(cls, value: Any) -> Any:
        return {"max": value} if isinstance(value, str | int) else value


def _allowance(value: Any, validate: Callable[[Any], bool]) -> bool | list[str]:
    if not isinstance(value, list):
        return validate(value)
    for kind in value:
        if not (isinstance(kind, str) and kind):
            raise ValueError("'allow_failure' lists kinds of error. For example: [command, timeout]")
        # Any other name may be another package's kind.
        if kind not in ERROR_KINDS and (close := get_close_matches(kind, ERROR_KINDS, 1, 0.8)):
            raise ValueError(f"there is no error of the kind '{kind}'. Did you mean '{close[0]}'?")
    return list(map(str, value))


def allows(allowance: bool | list[str], kind: str) -> bool:
    """A phase whose rendering failed still holds templates, which allow nothing."""
    return allowance is True or (isinstance(allowance, list) and kind in allowance)


class _OrKinds:
    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_wrap_validator_function(_allowance, handler(bool))

    def __get_pydantic_json_schema__(self, core: Any, handler: Any) -> dict[str, Any]:
        return {"type": ["boolean", "array"], "items": {"type": "string"}}


Allowance = Annotated[bool | list[str], _OrKinds()]


class Phase(FileModel):
    """Subclass this, add a field named after the kind, and register it under `mewcode.kinds`."""

    kind: ClassVar[str]
    writes: ClassVar[bool] = False
    """May change files: the engine snapshots around it and adds `changed` to its result."""
    must_write: ClassVar[bool] = False
    """Exists to change files, so that a loop in which it does not is stalling."""
    calls_model: ClassVar[bool] = False
    inherits: ClassVar[frozenset[str]] = frozenset()
    """The keys that it takes from the workflow's `defaults`."""
    limits: ClassVar[frozenset[str]] = frozenset()
    """Its keys that only bound the work, so that editing them makes nothing run again."""
    keeps_own_timeout: ClassVar[bool] = False
    waits_for_person: ClassVar[bool] = False
    """Its result is a person's answer, which no resume may go on without."""
    repeats_in_order: ClassVar[bool] = False
    """Runs its children over and over, below the steps 1, 2 and so on."""
    reads_project: ClassVar[bool] = False
    """Needs `project` among its context's names."""

    id: Identifier
    description: str = ""
    condition: Condition | None = Field(None, alias="if")
    timeout: Templated[Annotated[Duration, Field(gt=0)] | None] = None
    retry: Retry | None = None
    allow_failure: Templated[Allowance] = False
    budget: Templated[Budget | None] = None

    async def perform(self, context: "Context") -> Mapping[str, Any]:
        """Does the work and returns the result's own fields, as JSON values. Raises `PhaseFailure`.

        After a crash it is called again, so whatever touches the world goes through the journal.
        """
        raise NotImplementedError

    def result_fields(self) -> Mapping[str, Shape]:
        return {}

    def children(self) -> Sequence["Phase"]:
        return ()

    def inner(self) -> Sequence["Phase"]:
        """The phases that it runs, also from other files."""
        return self.children()

    def is_open_ended(self) -> bool:
        """It goes on for as long as a person likes, who is free to discard what it has changed."""
        return False

    def works_apart(self) -> bool:
        """Nothing inside it reads or changes the files of the workspace around it."""
        return False

    def act(self) -> Act:
        """What a phase that `writes` can change by itself. A change beyond it is taken for a person's."""
        return Act()

    def may_write(self) -> bool:
        return self.writes

    def exported(self) -> Sequence["Phase"]:
        """The nested phases that later phases may name."""
        return [phase for child in self.children() for phase in (child, *child.exported())]

    def check(self, checker: "Checker") -> None:
        """Reports what is wrong beyond field types. Templates are not rendered yet."""

    def preflight(self, preflight: "Preflight") -> None:
        """Raises `UsageError` if this machine cannot run the phase, before anything is spent."""

    def preflight_inside(self, preflight: "Preflight") -> "Preflight":
        return preflight

    def facts(self, preflight: "Preflight") -> list[str]:
        """What a dry run says about it, beyond the options that every phase has."""
        return []

    def rewind(self, old: "Phase", rewinder: "Rewinder", key: str) -> bool:
        """Takes back nested work from the first difference to `old` on. Returns whether there was one."""
        return False

    @classmethod
    def with_defaults(cls, raw: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in defaults.items() if key in cls.inherits} | raw

    def shape(self) -> Shape:
        changed: dict[str, Shape] = {"changed": [SCALAR]} if self.writes else {}
        return {**COMMON_FIELDS, **changed, **self.result_fields()}


class Unreadable(Phase):
    """Stands in for a phase that has errors, so that references to it do not add more."""

    kind = "unreadable"
    inside: Any = ()

    def children(self) -> Sequence[Phase]:
        return list(self.inside)

    def check(self, checker: "Checker") -> None:
        checker.inside(self.children(), lenient=True).sequence(self.children())

    def shape(self) -> Shape:
        return ANYTHING


def walk(phases: Sequence[Phase]) -> Iterator[Phase]:
    for phase in phases:
        yield phase
        yield from walk(phase.children())


def walk_deep(phases: Sequence[Phase], *, same_files: bool = False) -> Iterator[Phase]:
    """Into called workflows too."""
    for phase in phases:
        yield phase
        if not (same_files and phase.works_apart()):
            yield from walk_deep(phase.inner(), same_files=same_files)


def any_writes(phases: Sequence[Phase]) -> bool:
    return any(phase.may_write() for phase in walk_deep(phases))


def visible_shapes(phases: Sequence[Phase]) -> dict[str, Shape]:
    """What a list of phases leaves under `phases` for those after it."""
    return {each.id: each.shape() for phase in phases for each in (phase, *phase.exported())}


def kind_named(name: str) -> type[Phase]:
    kind: type[Phase] = plugins.load(KINDS, name)
    return kind


def read_phase(raw: dict[str, Any], reading: Reading, *, outer_keys: Sequence[str] = ()) -> Phase:
    """`outer_keys` belong to the enclosing phase."""
    if id(raw) not in reading.parsed:
        own = {key: value for key, value in raw.items() if key not in outer_keys}
        kind = _find_kind(own, reading, raw)
        location = reading.location(raw)
        phase = kind and reading.validate(kind, kind.with_defaults(own, reading.defaults), location)
        reading.remember(raw, phase or _unreadable(raw, reading))
    parsed: Phase = reading.parsed[id(raw)]
    return parsed


def _find_kind(own: dict[str, Any], reading: Reading, raw: dict[str, Any]) -> type[Phase] | None:
    known, location = plugins.names(KINDS), reading.location(raw)
    named = [key for key in own if key in known]
    # One kind's option may share its name with another package's kind.
    for kind in map(kind_named, named):
        if keys_of(kind).keys() >= set(named):
            return kind
    if named:
        message = f"this phase is both '{named[0]}' and '{named[1]}'"
        reading.report(Finding((*location, named[1]), message, "Make it two phases, each with its own id."))
        return None
    hint = suggest("", known)
    for key in own.keys() - keys_of(Phase).keys():
        if (close := suggest(key, known)).startswith("Did"):
            reading.report(Finding((*location, key), f"unknown kind of phase '{key}'", close))
            return None
    reading.report(Finding(location, "this phase has no kind", hint))
    return None


def _unreadable(raw: dict[str, Any], reading: Reading) -> Phase:
    def nested(value: Any) -> Iterator[Phase]:
        for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
            if isinstance(item, dict) and (id(item) in reading.parsed or _looks_like_phase(item)):
                yield read_phase(item, reading, outer_keys=("needs",))
            else:
                yield from nested(item)

    name = raw["id"] if isinstance(raw.get("id"), str) else f"?{id(raw)}"
    return Unreadable.model_construct(id=name, inside=Nested(nested(raw)))


def _looks_like_phase(raw: dict[str, Any]) -> bool:
    return isinstance(raw.get("id"), str) and any(key in raw for key in plugins.names(KINDS))


def read_phases(value: Any, info: ValidationInfo, *, outer_keys: Sequence[str] = ()) -> Nested[Phase]:
    if isinstance(value, Nested):
        return value
    if not isinstance(value, list) or not value:
        raise ValueError("a list of phases is expected here. Start each one with '- id: NAME'.")
    reading = info.context
    assert isinstance(reading, Reading)
    for index, raw in enumerate(value):
        if not isinstance(raw, dict):
            where = (*reading.location(value), index)
            reading.report(Finding(where, "a phase is a mapping", "Give it an id and a kind, such as run."))
    return Nested(read_phase(raw, reading, outer_keys=outer_keys) for raw in value if isinstance(raw, dict))


def phase_list_schema(definition: str) -> WithJsonSchema:
    """`flow schema` turns `x-ref` into a reference, which pydantic would try to resolve too early."""
    return WithJsonSchema({"type": "array", "minItems": 1, "items": {"x-ref": definition}})


Phases = Annotated[
    Sequence[Phase], PlainValidator(read_phases, json_schema_input_type=list), phase_list_schema("Phase")
]
