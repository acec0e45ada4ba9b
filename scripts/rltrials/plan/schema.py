"""The JSON Schema of a plan, from which editors complete and check one."""

from contextlib import suppress
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from rltrials.errors import UserError
from rltrials.plan import kinds
from rltrials.plan.model import Plan

Schema = dict[str, Any]

# YAML readers take `10_000` and `10M` for text.
NUMBER = r"^[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)? ?[kKMB]?$"


class _AsWritten(GenerateJsonSchema):
    def int_schema(self, schema: Any) -> Schema:
        return super().int_schema(schema) | {"type": ["integer", "string"], "pattern": NUMBER}

    def float_schema(self, schema: Any) -> Schema:
        return super().float_schema(schema) | {"type": ["number", "string"], "pattern": NUMBER}

    def str_schema(self, schema: Any) -> Schema:
        return super().str_schema(schema) | {"type": ["string", "number"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def plan_schema() -> Schema:
    models = {}
    for role in kinds.ROLES:
        for kind in kinds.installed(role):
            with suppress(UserError):  # A plan that names a broken kind is told so.
                models[role, kind] = kinds.model_of(role, kind)
    references, schema = models_json_schema(
        [(model, "validation") for model in (Plan, *models.values())], schema_generator=_AsWritten
    )
    definitions = schema["$defs"]
    names = {key: references[m, "validation"]["$ref"].split("/")[-1] for key, m in models.items()}
    plan = definitions.pop("Plan")
    definitions["Overrides"]["type"] = ["object", "null"]
    plan["allOf"] = []
    for role in kinds.ROLES:
        offered = {kind: name for (of, kind), name in names.items() if of == role}
        own = {"pattern": ":", "description": "A class of your own, as `module:Class`."}
        plan["properties"][role] |= {
            "properties": {"kind": {"type": "string", "anyOf": [{"enum": list(offered)}, own]}},
        }
        for kind, name in offered.items():
            settings = definitions[name]
            settings["properties"]["kind"] = {"const": kind}
            # An arm needs none of them, so they are required where the plan's own block stands.
            plan["allOf"].append(_of_kind(role, kind, name, settings.pop("required", [])))
    return {"$schema": "http://json-schema.org/draft-07/schema#", **plan, "$defs": definitions}


def _of_kind(role: str, kind: str, definition: str, required: list[str]) -> Schema:
    """A kind's settings hold for the plan's block, and for the arms that name no other kind."""
    settings = {"$ref": f"#/$defs/{definition}"}
    in_arm = {"properties": {role: {"if": {"required": ["kind"]}, "else": settings}}}
    # The tasks of a suite may complete an environment, and the arms a learner.
    complete = {"anyOf": [{"required": ["suite"]}, {"properties": {role: {"required": required}}}]}
    return {
        "if": {
            "required": [role],
            "properties": {role: {"required": ["kind"], "properties": {"kind": {"const": kind}}}},
        },
        "then": {"properties": {role: settings, "arms": {"additionalProperties": in_arm}}}
        | (complete if role == "environment" else {}),
    }
