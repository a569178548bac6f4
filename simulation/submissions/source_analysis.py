"""Static analysis of a user's Python source: its interface, its imports and its use of files."""

import ast
import builtins
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from ...errors import InputError

type AgentForm = Literal["ours", "uci", "wsu-functions", "wsu-class", "aima"]

MAX_SOURCE_MEGABYTES = 8
MAX_FILE_NAME_LENGTH = 200

# Patterns rather than syntax trees, so that a file with a syntax error is still recognized as an
# agent. The first form whose patterns all match wins. Bounded repetition keeps matching linear.
FORM_PATTERNS: list[tuple[AgentForm, list[bytes]]] = [
    ("wsu-functions", [rb"\bdef\s+PyAgent_Process\b"]),
    ("ours", [rb"\bwumpuslab\b", rb"\bclass\s+\w+\s*\([^)]{0,200}Agent\s{0,20}[,)]"]),
    ("uci", [rb"\bdef\s+getAction\b|\bclass\s+MyAI\b"]),
    ("wsu-class", [rb"\bdef\s+Process\s*\("]),
    ("ours", [rb"\bdef\s+act\s*\("]),
    ("aima", [rb"(?m)\bdef\s+program\s*\(|^program\s*=", rb"['\"](Forward|Climb|Grab)['\"]"]),
    ("aima", [rb"\bdef\s+program\s*\(\s*percept"]),
]
PYTHON_2_SYNTAX = (
    r"""\b(print|exec)(\s*["']|\s+[\w>])|\bexcept\s+[\w.]+\s*,|\braise\s+\w+\s*,|<>|`.+`|\b\d+L\b"""
)
PYTHON_2_PROBLEM = "written for Python 2; convert it to Python 3"

# Code that imports only these modules, and uses no identifier below, cannot open a file.
MODULES_WITHOUT_FILE_ACCESS = frozenset({
    "__future__", "abc", "array", "bisect", "collections", "contextlib", "copy", "dataclasses",
    "datetime", "decimal", "enum", "fractions", "functools", "heapq", "itertools", "math", "numpy",
    "operator", "pprint", "queue", "random", "re", "statistics", "string", "sys", "time", "types",
    "typing", "wumpuslab", "Agent", "Action", "Orientation", "Percept", "agents",
})  # fmt: skip
FILE_ACCESS_IDENTIFIER = (
    r"open|load|load_rules|read_\w+|\w*(from|load)(file|txt|regex)|\w*memmap|exec|eval"
    r"|__(file|import|builtins|spec|loader)__|sys\.(path|modules)"
)

AGENTS_PREFIX = "wumpuslab.agents."
# What a student may import from that package: the base classes and the types of a `Thought`.
ALLOWED_NAMES = (
    "Agent", "BeliefAgent", "Thought", "Proofs", "Certainties", "AgentFactory",
    "base", "belief_agent", "*",
)  # fmt: skip
# Functions that return a built-in agent, and the names of those agents' classes.
BUILT_IN_NAME = (
    r"built_in|entrants|resolve_entrant"
    r"|(Meu|OneStep|Logic|BoldLogic|Certainty|Optimal|Random|Particle\w*)Agent"
)


class SourceReferences(NamedTuple):
    """Everything in one module that may refer to another file."""

    imports: frozenset[str] = frozenset()  # dotted names
    strings: frozenset[str] = frozenset()  # short string literals
    identifiers: frozenset[str] = frozenset()  # variables, attributes and imported names
    parent_levels: int = 0  # how far above its own directory the module appears to reach

    @property
    def has_file_identifier(self) -> bool:
        names = self.identifiers | self.imports
        return any(re.fullmatch(FILE_ACCESS_IDENTIFIER, name) for name in names)


def detect_form(source: bytes) -> AgentForm | None:
    """Return the agent interface that `source` implements, or None if it has none.

    >>> detect_form(b"class MyAI(Agent): print 'unfinished")
    'uci'
    """
    source = source.replace(b"\0", b"")  # so that UTF-16 is found, and `parse_source` reports it
    for form, patterns in FORM_PATTERNS:
        if all(re.search(pattern, source) for pattern in patterns):
            return form
    return None


def parse_source(source: bytes, file_name: str) -> ast.Module:
    """Parse `source`, or raise an `InputError` that names `file_name`, the line and the cause."""
    if b"\0" in source:
        raise InputError(f"{file_name}: not Python source; save it as UTF-8 text")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except SyntaxError as error:
        location = f"{file_name}, line {error.lineno}" if error.lineno else file_name
        line = (error.text or "")[:500]
        if re.search(PYTHON_2_SYNTAX, line) and "print(" not in line:
            raise InputError(f"{location}: {PYTHON_2_PROBLEM}") from None
        raise InputError(f"{location}: {type(error).__name__}: {error.msg}") from None
    except RecursionError, MemoryError:
        raise InputError(f"{file_name}: too large or too deeply nested to parse") from None
    except ValueError:
        raise InputError(f"{file_name}: not Python source; save it as UTF-8 text") from None
    if b"except" in source and (line_number := _find_python_2_handler(tree)):
        raise InputError(f"{file_name}, line {line_number}: {PYTHON_2_PROBLEM}")
    return tree


def _find_python_2_handler(tree: ast.Module) -> int | None:
    """Return the line of an `except KeyError, e:`, which now parses as two exception types.

    It is Python 2 if the tuple has no parentheses, and its second name is no exception class.
    """
    defined_names = set(vars(builtins))
    candidates: list[tuple[int, str]] = []
    for node in ast.walk(tree):
        match node:
            case ast.ExceptHandler(type=ast.Tuple(elts=[_, ast.Name() as second]) as types):
                if types.end_col_offset == second.end_col_offset:
                    candidates.append((node.lineno, second.id))
            case ast.ClassDef(name=name) | ast.alias(asname=str(name)) | ast.alias(name=name):
                defined_names.add(name)
            case _:
                pass
    lines = [
        line_number
        for line_number, name in candidates
        # A CamelCase name may be an exception class that a star import supplies.
        if name not in defined_names and not re.fullmatch(r"[A-Z][a-z]+[A-Z]\w*", name)
    ]
    return min(lines, default=None)


def collect_references(source: bytes) -> SourceReferences:
    """Return the references of a module. One that does not parse has none."""
    try:
        tree = parse_source(source, "")
    except InputError:  # reported if the agent imports the module
        return SourceReferences()
    imports, strings, identifiers = set[str](), set[str](), set[str]()
    parent_levels = 0
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                imports.update(alias.name for alias in aliases)
            case ast.ImportFrom(module=module, names=aliases):
                imports.update(f"{module}.{a.name}" if module else a.name for a in aliases)
                identifiers.update(alias.name for alias in aliases)
            case ast.Constant(value=str(text)) if 0 < len(text) <= MAX_FILE_NAME_LENGTH:
                strings.add(text)
                parent_levels = max(parent_levels, re.split(r"[/\\]", text).count(".."))
            case ast.Attribute(value=ast.Name(id="sys"), attr=name):
                identifiers.add(f"sys.{name}")
            case ast.Name(id=name) | ast.Attribute(attr=name):
                identifiers.add(name)
            case _:
                pass
    if re.search(rb"\.parent\.parent\b|\.parents\[|\bpardir\b|dirname\([\w.]{0,20}dirname", source):
        parent_levels = max(parent_levels, 1)
    return SourceReferences(
        frozenset(imports), frozenset(strings), frozenset(identifiers), parent_levels
    )


def is_blank_template(source: bytes) -> bool:
    """Return whether a course's agent file is as handed out: it ignores every percept."""
    try:
        tree = parse_source(source, "")
    except InputError:
        return False
    methods = list(_iter_functions(tree, ("getAction", "Process", "PyAgent_Process")))
    return bool(methods) and all(
        _is_placeholder(statement) for method in methods for statement in method.body
    )


def _iter_functions(tree: ast.Module, names: tuple[str, ...]) -> Iterator[ast.FunctionDef]:
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name in names:
            yield node


def _is_placeholder(statement: ast.stmt) -> bool:
    match statement:
        case ast.Pass() | ast.Expr(value=ast.Constant()):
            return True
        case ast.Return(value=None | ast.Constant() | ast.Attribute()):
            return True
        case _:
            return False


def find_builtin_agent_imports(sources: Iterable[bytes]) -> list[str]:
    """Return what those modules take from our agents. Inference and decisions do not count."""
    references = [collect_references(source) for source in sources if b"wumpuslab" in source]
    return sorted({name for module in references for name in _find_in_module(module)})


def _find_in_module(references: SourceReferences) -> set[str]:
    names = references.imports | references.strings  # a string may go to `import_module`
    package_names = {name for name in names if name.partition(".")[0] == "wumpuslab"}
    matches = {name for name in package_names if _is_built_in_agent(name)}
    if matches or not package_names:
        return matches
    # After `import wumpuslab.agents as ours`, or a star import, the name appears later.
    return {name for name in references.identifiers if re.fullmatch(BUILT_IN_NAME, name)}


def _is_built_in_agent(dotted_name: str) -> bool:
    if re.fullmatch(BUILT_IN_NAME, dotted_name.rpartition(".")[2]):
        return True
    member = dotted_name.removeprefix(AGENTS_PREFIX).partition(".")[0]
    return dotted_name.startswith(AGENTS_PREFIX) and member not in ALLOWED_NAMES
