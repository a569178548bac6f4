"""The entry point: the table of subcommands, and what happens when one fails."""

import gc
import os
import sys
from collections.abc import Sequence
lazy from importlib.metadata import version

from cyclopts import (
    App,
    CycloptsError,
    Group,
    MissingArgumentError,
    Parameter,
    UnusedCliTokensError,
)

from ...errors import InputError, suggest_name
from ...utils.text import sanitize_text
lazy from ...utils.files import list_bundled_files
lazy from ...utils.jit import assume_single_job

BAD_INPUT_STATUS = 2
INTERRUPTED_STATUS = 130
GC_THRESHOLD = 100_000  # allocations between collections; imports make many objects and no garbage
DESCRIPTION = """Agents that decide under uncertainty. With no command, it plays the demo.

Example: wumpuslab compare logic meu --rules two-pits
"""
DEMO_ARGUMENTS = ["play", "dilemma", "--agent", "logic", "--agent", "meu"]

# Each command's function and summary. cyclopts imports a function only when its command runs.
COMMANDS = {
    "Watch": {
        "play": ("play:play", "Watch one agent, or several in the same cave."),
        "advise": ("analyze:advise", "Beliefs and the best move after the rooms you have seen."),
        "replay": ("play:replay", "Watch a recorded game again, or export it."),
        "review": ("analyze:review", "The regret of each move in a recorded game."),
    },
    "Compare and test": {
        "compare": ("compare:compare", "A paired tournament, or a gradebook."),
        "solve": ("analyze:solve", "The best possible expected score under the rules."),
        "caves": ("generate:caves", "Make cave files."),
        "starter": ("generate:starter", "Write a small working agent, to make your own."),
        "test": ("test:test", "Run scripted scenarios, or grade a class by a rubric."),
    },
    "Infer and learn": {
        "query": ("query:query", "Posteriors and most probable explanations in a network."),
        "inspect": ("reasoning:inspect", "A network's graph, independences and size."),
        "sample": ("query:sample", "Draw cases from a network, as CSV."),
        "filter": ("filter:filter", "Beliefs over time in a dynamic network."),
        "learn": ("learn:learn", "A network's CPTs, or its structure, from a CSV of cases."),
        "dutch-book": ("reasoning:dutch_book", "Whether degrees of belief are coherent."),
        "deduce": ("reasoning:deduce", "Run a rule base, with certainty factors."),
    },
    "Decide": {
        "decide": ("decide:decide", "The best policy in an influence diagram."),
        "flight": ("decide:flight", "When to leave for the airport."),
        "plan": ("plan:plan", "The best policy in an MDP or a POMDP."),
    },
}
# The command that opens the models in each bundled directory.
MODEL_COMMANDS = {
    "caves": "play", "networks": "query", "dynamic-networks": "filter", "diagrams": "decide",
    "processes": "plan", "rule-bases": "deduce", "beliefs": "dutch-book",
}  # fmt: skip
ASSIGNMENT_FLAGS = ("--given", "--do", "--likelihood")


def build_app(selected_command: str) -> App:
    """Return the application. Only `selected_command` is imported, for its full help."""
    app = App(
        name="wumpuslab",
        help=DESCRIPTION,
        help_format="plaintext",
        version=lambda: version("wumpuslab"),
        default_parameter=Parameter(negative=(), show_default=_hide_empty_default),
        result_action="return_int_as_exit_code_else_zero",
    )
    for group_index, (title, commands) in enumerate(COMMANDS.items()):
        group = Group(title, sort_key=group_index)
        for index, (name, (function, summary)) in enumerate(commands.items()):
            help = None if name == selected_command else summary
            app.command(
                f"{__package__}.{function}", name=name, help=help, group=group, sort_key=index
            )
    return app


def _hide_empty_default(default: object) -> object:
    return None if default is False or default == () else default


def _resolve_command(arguments: Sequence[str]) -> list[str]:
    """Return `arguments` starting with a known command or a global flag."""
    first = arguments[0] if arguments else "-"
    if first in ("-h", "--help", "--version"):
        return [*arguments]
    if first.startswith("-"):
        return [*DEMO_ARGUMENTS, *arguments]
    if first == "help":
        return [*arguments[1:], "--help"]
    names = [name for commands in COMMANDS.values() for name in commands]
    if first not in names:
        raise InputError(f"no command named {first!r:.40}; {suggest_name(first, names)}")
    return [*arguments]


def _repeat_assignment_flags(tokens: Sequence[str]) -> list[str]:
    """Return `tokens` with `--given a=x b=y` expanded to `--given a=x --given b=y`.

    In `query`, `b=y` is a valid target, so it stays one, with a note.
    """
    expanded = [*tokens[:2]]
    for token in tokens[2:]:
        is_assignment = "=" in token and not token.startswith("-") and not os.path.lexists(token)
        if is_assignment and (flag := expanded[-2]) in ASSIGNMENT_FLAGS:
            if tokens[0] == "query":
                _print_line(f"{token} is taken as a target; for evidence, put {flag} before it")
            else:
                expanded.append(flag)
        expanded.append(token)
    return expanded


def _describe_error(error: InputError | CycloptsError, tokens: Sequence[str]) -> str:
    """Return the message of `error`, which `tokens` caused, in the style of an `InputError`."""
    message = " ".join(str(error).split())
    if isinstance(error, UnusedCliTokensError):
        return f"unexpected argument {(error.unused_tokens or [''])[0]!r:.60}; see --help"
    if isinstance(error, MissingArgumentError) and (argument := error.argument):
        is_positional = argument.index is not None and not error.keyword
        name = argument.field_info.name.upper() if is_positional else argument.name
        return f"{name} is missing or incomplete. {argument.parameter.help or 'See --help.'}"
    if isinstance(error, CycloptsError):
        return message[0].lower() + message[1:].removesuffix(".")
    for directory, command in MODEL_COMMANDS.items():
        for name in list_bundled_files(directory).keys() & tokens[1:2]:
            if f"named {name!r}" in message:
                return f"{message}; or try: wumpuslab {command} {name}"
    return message


def _print_line(message: str) -> None:
    print(sanitize_text(message), file=sys.stderr)


def run_command(arguments: Sequence[str]) -> int:
    """Run the command line `arguments`, and return its exit status."""
    try:
        tokens = _repeat_assignment_flags(_resolve_command(arguments))
        return build_app(tokens[0])(tokens, print_error=False, exit_on_error=False)
    except (InputError, CycloptsError) as error:
        _print_line(f"error: {_describe_error(error, arguments)}")
        return BAD_INPUT_STATUS
    except MemoryError:
        _print_line("error: out of memory; use a smaller input, or raise the process's limit")
        return BAD_INPUT_STATUS
    except KeyboardInterrupt:
        return INTERRUPTED_STATUS


def main() -> None:
    """Run the process's command line, and exit with its status."""
    gc.set_threshold(GC_THRESHOLD)
    assume_single_job()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="replace")  # pyright: ignore[reportAttributeAccessIssue]
    try:
        status = run_command(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    gc.freeze()  # the interpreter then exits without a last collection
    sys.exit(status)
