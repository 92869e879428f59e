"""What a configuration file and a phase can say about the sandbox."""

import os
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    GetPydanticSchema,
    PlainValidator,
    TypeAdapter,
    WithJsonSchema,
    WrapValidator,
)

from mewcode.base.hosts import host_pattern
from mewcode.expressions.fields import Templated
from mewcode.files.model import FileModel, ListOf

Mode = Literal["auto", "required", "off"]
_WORDS: dict[str, Mode | bool] = {
    "auto": "auto",
    "required": "required",
    "off": "off",
    "false": "off",
    "true": True,
}
_SCHEMA = WithJsonSchema({"enum": ["auto", "required", "off", True, False]})


def read_choice(value: Any) -> Mode | bool:
    if (word := str(value).lower()) not in _WORDS:
        raise ValueError(f"'sandbox' cannot be '{value}'. Use auto, required, off, true or false.")
    return _WORDS[word]


def _mode(value: Any) -> Mode | bool:
    return "auto" if (choice := read_choice(value)) is True else choice


def _path(text: str) -> str:
    if "\0" in text or not os.path.isabs(os.path.expanduser(text)):
        raise ValueError(f"{text!r} is not a full path. Begin it with / or ~/.")
    return text


SandboxMode = Annotated[Mode, BeforeValidator(_mode), _SCHEMA]
SandboxChoice = Annotated[Mode | bool, PlainValidator(read_choice), _SCHEMA]
"""A phase's own word. True stands for the configured mode."""


def _or_switch(value: Any, validate: Any) -> Any:
    if isinstance(value, list):
        return validate(value) or False
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValueError:
        raise ValueError(
            f"'network' cannot be '{value}'. Use true, false or a list: [example.com]."
        ) from None


_Hosts = Annotated[list[Templated[Annotated[str, AfterValidator(host_pattern)]]], WrapValidator(_or_switch)]
Network = Annotated[
    bool | list[str],
    GetPydanticSchema(lambda _, handler: handler(_Hosts)),
    WithJsonSchema({"type": ["boolean", "array"], "items": {"type": "string"}}),
]
"""All of it, none of it, or these hosts."""


def hosts_in(network: Network | None) -> list[str]:
    return network if isinstance(network, list) else []


class SandboxPaths(FileModel):
    read: ListOf[Annotated[str, AfterValidator(_path)]] = Field(default_factory=list)
    write: ListOf[Annotated[str, AfterValidator(_path)]] = Field(default_factory=list)
