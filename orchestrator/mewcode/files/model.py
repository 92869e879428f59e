"""Base types for what is read from a user's file."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, GetJsonSchemaHandler

T = TypeVar("T")


class Unquoted(str):
    """An unquoted YAML scalar that looks like a number or a boolean.

    It stays text until its field's type is known, so `1.10` or `true` in a text field
    is what its author wrote.
    """

    __slots__ = ()

    @property
    def value(self) -> bool | int | float:
        if self.lower() in ("true", "false"):
            return self.lower() == "true"
        return int(self) if self.lstrip("+-").isdigit() else float(self)


def plain_data(value: Any) -> Any:
    """Resolves `Unquoted` scalars where no field type says what they are."""
    if isinstance(value, Unquoted):
        return value.value
    if isinstance(value, dict):
        return {key: plain_data(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain_data(item) for item in value]
    return value


class _OneOrMany:
    def __get_pydantic_json_schema__(self, core: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        many = handler(core)
        return {"anyOf": [many, many["items"]]}


def _as_list(value: Any) -> Any:
    return [] if value is None else [value] if isinstance(value, str) else value


Data = Annotated[Any, BeforeValidator(plain_data)]
ListOf = Annotated[list[T], BeforeValidator(_as_list), _OneOrMany()]


class FileModel(BaseModel):
    # Building validators on first use keeps start-up short.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
