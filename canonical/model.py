"""The form in which rules, profiles, market scripts, scenarios and registrations are stored and hashed."""

from pydantic import BaseModel, ConfigDict, SerializationInfo, SerializerFunctionWrapHandler, model_serializer

from canonical import Json
from canonical.format_1 import FIELDS


class Strict(BaseModel):
    """A model that refuses unknown keys, and cannot be changed."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Canonical(Strict):
    """A model whose dump leaves out each field that format 1 lacked, while it holds its default.

    A new field therefore changes no hash until it is used. Its default must keep the old behaviour.
    """

    # With a return annotation, pydantic would describe the model as that type in JSON Schemas.
    @model_serializer(mode="wrap")
    def _leave_out_new_defaults(self, dump: SerializerFunctionWrapHandler, info: SerializationInfo):  # type: ignore[no-untyped-def]
        document: Json = dump(self)
        if info.exclude_unset:
            return document
        fields = type(self).model_fields
        for name in fields.keys() - FIELDS.get(type(self).__name__, ()):
            if getattr(self, name) == fields[name].get_default(call_default_factory=True):
                document.pop(name, None)
        return document
