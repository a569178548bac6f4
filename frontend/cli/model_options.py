"""The flags that commands about networks, diagrams and MDPs share, and their parsers."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from ...errors import InputError
from .output import OUTPUT_GROUP

Given = Annotated[tuple[str, ...], Parameter(help="Evidence, as variable=state. Repeat it.")]
GivenPropositions = Annotated[
    tuple[str, ...], Parameter(help="Evidence: variable=state, or a proposition. Repeat it.")
]
LikelihoodFlag = Annotated[
    tuple[str, ...],
    Parameter(help="Soft evidence: a likelihood for each state in order, as john=0.8,0.2."),
]
Interventions = Annotated[
    tuple[str, ...],
    Parameter(help="An intervention, do(variable=state): it cuts the variable from its parents."),
]
NetworkSource = Annotated[
    str,
    Parameter(
        help="A TOML, BIF, XMLBIF, NET, XDSL or DNE file, or burglary, chain, dental, fever, "
        "meningitis, reporters, sprinkler, vehicle or weather."
    ),
]
ModelView = Annotated[
    Literal["window", "terminal", "none"],
    Parameter(group=OUTPUT_GROUP, help="Explore the model interactively. Press ? for the keys."),
]
Explain = Annotated[bool, Parameter(group=OUTPUT_GROUP, help="Show the derivation, step by step.")]
Export = Annotated[
    Path | None,
    Parameter(
        group=OUTPUT_GROUP,
        help="Write a picture (.png, .svg, .html) or the derivation (.md, .tex; .html with "
        "--explain).",
    ),
]
Cpts = Annotated[bool, Parameter(group=OUTPUT_GROUP, help="Include the CPTs in the picture.")]


def _check_seed(_: object, seed: int) -> None:
    if seed < 0:
        raise InputError(f"--seed must be 0 or more, not {seed}")


Seed = Annotated[
    int, Parameter(validator=_check_seed, help="The same seed gives the same samples.")
]


def parse_assignments(texts: Iterable[str], flag: str = "--given") -> dict[str, str]:
    """Return the states in `texts`, the values of `flag`, by variable.

    >>> parse_assignments(["forecast=snow", "john = yes, mary=no", "CO2=>=7.5"])
    {'forecast': 'snow', 'john': 'yes', 'mary': 'no', 'CO2': '>=7.5'}
    """
    states: dict[str, str] = {}
    for text in texts:
        parts = text.split(",")
        for part in parts if all("=" in part for part in parts) else [text]:
            name, sign, state = (token.strip() for token in part.partition("="))
            if not (name and sign and state):
                raise InputError(f"{flag} {text}: write it as variable=state")
            if states.setdefault(name, state) != state:
                raise InputError(f"{flag}: {name} cannot be both {states[name]} and {state}")
    return states


def parse_likelihoods(texts: Iterable[str]) -> dict[str, list[float]]:
    """Return the likelihoods in `texts`, the values of `--likelihood`, by variable.

    >>> parse_likelihoods(["john=0.8,0.2", "mary = 4:1"])
    {'john': [0.8, 0.2], 'mary': [4.0, 1.0]}
    """
    likelihoods: dict[str, list[float]] = {}
    for text in texts:
        name, _, values = (token.strip() for token in text.rpartition("="))
        if name in likelihoods:
            raise InputError(f"--likelihood names {name} twice; multiply its likelihoods into one")
        try:
            separator = ":" if ":" in values else ","
            likelihoods[name] = [float(value) for value in values.split(separator)]
        except ValueError:
            name = ""
        if not name:
            raise InputError(
                f"--likelihood {text:.60}: write a number for each state, as in john=0.8,0.2"
            )
    return likelihoods
