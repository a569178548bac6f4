"""Groups of flags that commands share: users' agents, the rules, and the view."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from ...errors import InputError, add_error_context
from ...simulation.submissions.protocol import DEFAULT_LIMITS, Limits
from ...worlds.wumpus import (
    TEXTBOOK,
    Cave,
    Rules,
    fit_rules_to_cave,
    generate_cave,
    load_rules,
    read_cave,
)
from .output import ThemeFlag, print_note
from .views import View


@Parameter(name="*", group=Group("Your own agents", sort_key=8))
@dataclass(frozen=True, kw_only=True)
class AgentFlags:
    time_limit: Annotated[float, Parameter(help="Seconds for a move.")] = DEFAULT_LIMITS.seconds
    memory_limit: Annotated[int, Parameter(help="Megabytes.")] = DEFAULT_LIMITS.megabytes
    in_process: Annotated[
        bool, Parameter(help="Run it in this process, with no limits, so that breakpoint() works.")
    ] = False

    @property
    def limits(self) -> Limits:
        return Limits(self.time_limit, self.memory_limit, self.in_process)


DEFAULT_AGENT_FLAGS = AgentFlags()


def apply_risk_tolerance(agents: tuple[str, ...], tolerance: float | None) -> tuple[str, ...]:
    """Return the names `agents`, with the risk `tolerance` as the parameter of each `meu`."""
    if tolerance is None:
        return agents
    if "meu" not in map(str.casefold, agents):
        raise InputError("--risk-tolerance is for meu, which is not among the agents")
    return tuple(f"meu:{tolerance:g}" if name.casefold() == "meu" else name for name in agents)


@Parameter(name="*", group=Group("Rules", sort_key=9))
@dataclass(frozen=True, kw_only=True)
class RuleFlags:
    rules: Annotated[
        str | None,
        Parameter(help="textbook (the default), two-pits, noisy, moving, uci, wsu, or a file."),
    ] = None
    size: Annotated[str | None, Parameter(help="WxH, from 2x2 to 128x128.")] = None
    pit_probability: Annotated[float | None, Parameter(help="For each room but 1,1.")] = None
    max_pits: Annotated[int | None, Parameter(help="There are at most this many pits.")] = None
    pit_count: Annotated[int | None, Parameter(help="There are exactly this many pits.")] = None
    death_cost: Annotated[float | None, Parameter(help="Points lost by dying.")] = None
    arrow_cost: Annotated[float | None, Parameter(help="Points lost by shooting.")] = None
    gold_reward: Annotated[float | None, Parameter(help="Points for bringing it home.")] = None
    sensor_error: Annotated[
        float | None, Parameter(help="The probability that a breeze or stench reading is wrong.")
    ] = None
    wumpus_move_probability: Annotated[
        float | None, Parameter(help="The probability that the wumpus moves after each action.")
    ] = None

    def resolve_rules(self, default: Rules | None = None) -> Rules:
        """Return `--rules`, or else `default` (a cave file's own), changed by the other flags."""
        rules = (default or TEXTBOOK) if self.rules is None else load_rules(self.rules)
        for name, value in vars(self).items():
            if name != "rules" and value is not None:
                with add_error_context("--" + name.replace("_", "-")):
                    rules = rules.apply_settings({name: value})
        return rules

    def resolve_rules_and_cave(self, name: str | None, seed: int) -> tuple[Rules, Cave]:
        """Return the cave file `name`, or else the random cave of `seed`, with its rules."""
        if name is None:
            rules = self.resolve_rules()
            return rules, generate_cave(rules, seed)
        cave, file_rules, dropped_count = read_cave(name)
        if dropped_count:
            print_note(f"{name}: dropped {dropped_count} of its pits, which lie outside the cave")
        rules = self.resolve_rules(file_rules)
        with add_error_context(name):
            if self.size is not None and rules.size != cave.size:
                raise InputError(f"the cave is {cave.size}, but --size says {rules.size}")
            return fit_rules_to_cave(rules, cave), cave


DEFAULT_RULE_FLAGS = RuleFlags()


VIEW_GROUP = Group("View", sort_key=3)
MIN_SPEED, MAX_SPEED = 0.01, 1000  # steps a second
MIN_WIDTH, MAX_WIDTH = 320, 7680  # pixels
ViewFlag = Annotated[
    View | None,
    Parameter(help="The default is a window, or with no display the terminal; a pipe gets text."),
]


@Parameter(name="*", group=VIEW_GROUP)
@dataclass(frozen=True, kw_only=True)
class ViewFlags:
    view: ViewFlag = None
    theme: Annotated[ThemeFlag, Parameter(group=VIEW_GROUP)] = "dark"
    layer: Annotated[
        Literal["all", "pit", "wumpus", "gold", "risk"], Parameter(help="What the rooms show.")
    ] = "all"
    truth: Annotated[bool, Parameter(help="Show what is really in the cave.")] = False
    quiz: Annotated[
        bool, Parameter(help="Hide the numbers. An export gets its answer key in a second file.")
    ] = False
    speed: Annotated[float | None, Parameter(help="Steps a second.")] = None
    step: Annotated[
        int | None, Parameter(help="Open paused after this many actions, or export that step.")
    ] = None
    pause_on_disagreement: Annotated[
        bool, Parameter(help="Pause where the agents first act differently.")
    ] = False
    export: Annotated[
        Path | None,
        Parameter(
            help="Write a picture (.png, .svg), an animation (.gif, .html) or a scenario (.toml)."
        ),
    ] = None
    width: Annotated[int | None, Parameter(help="Of an exported picture, in pixels.")] = None

    def __post_init__(self) -> None:
        if self.speed is not None and not MIN_SPEED <= self.speed <= MAX_SPEED:
            limits = f"from {MIN_SPEED} to {MAX_SPEED} steps a second"
            raise InputError(f"--speed must be {limits}, not {self.speed}")
        if self.step is not None and self.step < 0:
            raise InputError(f"--step must be 0 or more, not {self.step}")
        if self.width is not None and not MIN_WIDTH <= self.width <= MAX_WIDTH:
            limits = f"from {MIN_WIDTH} to {MAX_WIDTH} pixels"
            raise InputError(f"--width must be {limits}, not {self.width}")


DEFAULT_VIEW_FLAGS = ViewFlags()
