"""Checks a value against one definition of a revision's official schema."""

import json
from functools import cache

from jsonschema.validators import validator_for

from support import SHARED
from support.wire import PREFIX

# A tool's schemas may use any JSON Schema keyword.
FREE_FORM = {"inputSchema", "outputSchema"}
# The schema of 2025-11-25 names this key only in a description.
RELATED_TASK = PREFIX + "related-task"


@cache
def spec(revision):
    return Spec(json.loads((SHARED / "spec" / revision / "schema.json").read_text()))


class Spec:
    def __init__(self, schema):
        self._section = "$defs" if "$defs" in schema else "definitions"
        self.definitions = schema[self._section]
        self._validator = validator_for(schema)(schema)

    def members_of(self, union):
        """The names of the definitions in a union, or none if this revision lacks it."""
        choices = self.definitions.get(union, {}).get("anyOf", [])
        return {choice["$ref"].split("/")[-1] for choice in choices}

    def with_constant(self, member, value):
        """The names of the definitions that fix a member, such as `method`, to this value."""
        return [
            name
            for name, definition in self.definitions.items()
            if definition.get("properties", {}).get(member, {}).get("const") == value
        ]

    def problems(self, value, *names):
        """Where the value breaks these definitions, or has a member that none of them defines."""
        schemas = [{"$ref": f"#/{self._section}/{name}"} for name in names]
        errors = self._validator.evolve(schema={"allOf": schemas}).iter_errors(value)
        invalid = [f"{error.json_path}: {error.message}" for error in errors]
        return invalid or [f"{path} is undefined" for path in self._undefined(value, schemas, "$")]

    def _is_task_tag(self, key):
        return key == RELATED_TASK and "RelatedTaskMetadata" in self.definitions

    def _undefined(self, value, schemas, path):
        """The paths of undefined members, by the reading of any unions that leaves fewest."""
        readings = self._readings(value, schemas)
        return min((list(self._undefined_in(value, each, path)) for each in readings), key=len)

    def _readings(self, value, schemas):
        """Each list of plain schemas that the value fits, with references and unions resolved."""
        if not schemas:
            yield []
            return
        first, *rest = schemas
        first = dict(first) if isinstance(first, dict) else {}
        if reference := first.pop("$ref", None):
            rest.append(self.definitions[reference.split("/")[-1]])
        rest += first.pop("allOf", [])
        for choice in first.pop("anyOf", [{}]):
            if self._validator.evolve(schema=choice).is_valid(value):
                for reading in self._readings(value, [*rest, choice] if choice else rest):
                    yield [first, *reading]

    def _undefined_in(self, value, schemas, path):
        if isinstance(value, list):
            items = [schema["items"] for schema in schemas if "items" in schema]
            for index, item in enumerate(value):
                yield from self._undefined(item, items, f"{path}[{index}]")
        if not isinstance(value, dict):
            return
        named = [schema["properties"] for schema in schemas if schema.get("properties")]
        others = [schema.get("additionalProperties") for schema in schemas]
        for key, member in value.items():
            own = [properties[key] for properties in named if key in properties]
            if path.endswith("._meta"):  # Open to anyone, but for the protocol's own keys.
                defined = own or not key.startswith(PREFIX) or self._is_task_tag(key)
            else:  # An object that names no members is a map.
                defined = own or not named
            if not defined:
                yield f"{path}.{key}"
            elif key not in FREE_FORM:
                yield from self._undefined(member, own or [*filter(None, others)], f"{path}.{key}")
