"""Readers for belief sets and rule bases in TOML."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from pydantic_core import SchemaValidator, core_schema

from ..errors import InputError, add_error_context
from ..inference.propositions import Proposition, parse_formula
from ..inference.rule_base import Claim, Rule, RuleBase
from ..utils.files import find_file, read_toml
from .schemas import (
    ANY,
    METADATA_FIELDS,
    NAME,
    NAMES,
    VARIABLES,
    build_map_schema,
    build_table_schema,
    coerce_list,
    parse_number,
    validate_document,
)
lazy from ..inference.factor import Variable

type Variables = list[Variable]  # an alias is evaluated lazily, so a rule base needs no numpy

MAX_KNOWLEDGE_MEGABYTES = 1


@dataclass(frozen=True)
class BeliefSetFile:
    """Degrees of belief by proposition, and the variables that are not yes/no."""

    title: str
    degrees: dict[str, float]
    variables: Variables


@dataclass(frozen=True)
class RuleBaseFile:
    """A rule base, and optionally a `network` to compare it with on each of `cases`."""

    title: str
    rule_base: RuleBase
    network: str | Path | None
    cases: dict[str, dict[str, str]]  # further facts, by label

    def add_facts(self, facts: dict[str, str]) -> Self:
        """Return a copy with `facts` added or changed, and only the cases that agree with them."""
        case_names = (name for case in self.cases.values() for name in case)
        cases = {label: case for label, case in self.cases.items() if case | facts == facts | case}
        return replace(self, rule_base=self.rule_base.add_facts(facts, case_names), cases=cases)


def _parse_certainty(value: Any) -> float:
    if not -1 <= (certainty := parse_number(value)) <= 1:
        raise InputError(f"a certainty is from -1 to 1, not {certainty:g}")
    return certainty


_CERTAINTY = core_schema.no_info_plain_validator_function(_parse_certainty)
_FACT = core_schema.no_info_before_validator_function(
    lambda value: value if isinstance(value, dict) else {"value": value},
    build_table_schema({"value": NAME, "certainty": _CERTAINTY}),
)
_RULE = build_table_schema(
    {"name": NAME, "if": NAMES, "then": NAMES, "certainty": _CERTAINTY}, required=["if", "then"]
)
_RULES = core_schema.no_info_before_validator_function(coerce_list, core_schema.list_schema(_RULE))
_BESIDE = build_table_schema({"network": NAME, "cases": build_map_schema(build_map_schema(NAME))})
RULE_BASE_SCHEMA = SchemaValidator(
    build_table_schema(
        METADATA_FIELDS | {"facts": build_map_schema(_FACT), "rules": _RULES, "beside": _BESIDE},
        required=["rules"],
    )
)
BELIEF_SET_SCHEMA = SchemaValidator(
    build_table_schema(
        METADATA_FIELDS | {"variables": VARIABLES, "beliefs": build_map_schema(ANY)},
        required=["beliefs"],
    )
)


def read_beliefs(source: str | Path) -> BeliefSetFile:
    """Return the belief set in the file `source`, or the bundled one of that name."""
    path = find_file(source, "set of beliefs", "beliefs")
    document = read_toml(path, MAX_KNOWLEDGE_MEGABYTES)
    with add_error_context(path):
        keys = validate_document(BELIEF_SET_SCHEMA, document)
        degrees: dict[str, float] = {}
        for text, degree in keys["beliefs"].items():
            with add_error_context(f"the belief in {text!r:.80}"):
                degrees[text] = parse_number(degree)
        return BeliefSetFile(keys.get("title") or path.stem, degrees, keys.get("variables", []))


def read_rules(source: str | Path) -> RuleBaseFile:
    """Return the rule base in the file `source`, or the bundled one of that name."""
    path = find_file(source, "rule base", "rule-bases")
    document = read_toml(path, MAX_KNOWLEDGE_MEGABYTES)
    with add_error_context(path):
        keys = validate_document(RULE_BASE_SCHEMA, document)
        facts = {
            name: Claim.from_text(name, fact.get("value", "yes"), fact.get("certainty", 1.0))
            for name, fact in keys.get("facts", {}).items()
        }
        rules = [_build_rule(number, fields) for number, fields in enumerate(keys["rules"], 1)]
    beside = keys.get("beside", {})
    name = beside.get("network", "")
    network = path.parent / name if Path(name).suffix else name or None
    title = keys.get("title") or path.stem
    return RuleBaseFile(title, RuleBase(rules, facts), network, beside.get("cases", {}))


def _build_rule(rule_number: int, fields: dict[str, Any]) -> Rule:
    with add_error_context(f"rule {rule_number}"):
        condition, conclusion = _parse_conjunction(fields["if"]), _parse_conjunction(fields["then"])
        name = fields.get("name", str(rule_number))
        rule = Rule(name, condition, conclusion, fields.get("certainty", 1.0))
        rule.list_claims()  # refuses an invalid conclusion, even if the rule never fires
        return rule


def _parse_conjunction(texts: tuple[str, ...]) -> Proposition:
    return parse_formula("".join(texts) if len(texts) < 2 else f"({') and ('.join(texts)})")
