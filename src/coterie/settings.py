"""The base of everything a user configures, with errors that name the key and the fix."""

from collections.abc import Mapping
from typing import Any, Literal, Self, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError

from coterie.errors import CoterieError, suggestion


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str) -> Self:
        """Validate `values`; `where` names their place for the user, such as "steps.model"."""
        for key in values:
            if key not in cls.model_fields:
                raise CoterieError(
                    f"{where}: unknown key {key!r}. {suggestion(key, cls.model_fields)}"
                )
            words = _words(cls.model_fields[key].annotation)
            if words and values[key] is not None and values[key] not in words:
                advice = suggestion(str(values[key]), words)
                raise CoterieError(f"{where}: unknown {key} {values[key]!r}. {advice}")
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
        place = ".".join([where, *map(str, first["loc"][:1])])
        if first["type"] == "missing":
            raise CoterieError(f"{place} is missing; add it.")
        problem = first["msg"].removeprefix("Value error, ")
        given = f" (it is {first['input']!r})" if first["loc"] else ""
        raise CoterieError(f"{place}: {problem[0].lower()}{problem[1:]}{given}.")


def _words(annotation: Any) -> list[str]:
    """The choices of a `Literal` setting, optional or not; none for any other type."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    members = [member for member in get_args(annotation) if member is not type(None)]
    return _words(members[0]) if get_origin(annotation) is Union and len(members) == 1 else []
