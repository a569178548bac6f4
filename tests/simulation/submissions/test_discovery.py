import pickle
import tarfile
import zipfile
from io import BytesIO

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from wumpuslab.errors import InputError
from wumpuslab.simulation.entrants import entrants, resolve_entrant
from wumpuslab.simulation.submissions import archives
from wumpuslab.simulation.submissions.source_analysis import find_builtin_agent_imports

UCI = "from Agent import Agent\nclass MyAI(Agent):\n    def getAction(self, *p): pass\n"
BASE = "class Agent:\n    TURN_LEFT = 1\n    def getAction(self): pass\n"
OURS = "from wumpuslab.agents import Agent\nclass A(Agent):\n    def act(self, p): pass\n"


def test_class_directory_gives_an_entrant_for_each_student(write_file, tmp_path):
    files = {
        "ann/MyAI.py": UCI,
        "bob/Wumpus_World_Python_Shell/src/MyAI.py": UCI,
        "bob/Wumpus_World_Python_Shell/src/Agent.py": BASE,
        "bob/Wumpus_World_Python_Shell/src/RandomAI.py": UCI,
        "bob/__MACOSX/MyAI.py": "junk",
        "cat/PyAgent.py": "import Agent\ndef PyAgent_Process(*p): pass",
        "cat/Agent.py": "class Agent:\n    def Process(self, p): pass",
        "dan/Agent.py": "class Agent:\n    def Process(self, p): pass",
        "eve.py": "import maps\nfrom lib import tools\n" + OURS,
        "maps.py": "",
        "lib/tools.py": "",
        "fay_late_1234_MyAI-2.py": UCI,
        "gus/MyAI.py": UCI + "print 'hello'\n",
        "hal/MyAI.java": "",
        "ivy.zip": "",
        "jon.py": "",
        "README.md": "",
        ".git/x.py": OURS,
    }
    for name, text in files.items():
        write_file(name, text)
    result = {
        e.name: e.submission.form if e.submission else e.problem for e in entrants([tmp_path])
    }
    assert "Python 2" in result.pop("gus")
    assert "written in Java" in result.pop("hal")
    assert "unpack" in result.pop("ivy")
    assert "no agent" in result.pop("jon")
    assert result == {
        "ann": "uci",
        "bob": "uci",
        "cat": "wsu-functions",
        "dan": "wsu-class",
        "eve": "ours",
        "fay_late_1234_MyAI-2": "uci",
    }
    for student in ("ann", "bob", "cat", "dan"):
        assert resolve_entrant(student, base_directory=tmp_path).name == student
    with pytest.raises(InputError, match="10 agents"):
        resolve_entrant(tmp_path)


def test_duplicate_names_are_numbered_and_entrants_pickle(write_file):
    entrant_list = entrants(["MEU", write_file("meu.py", OURS), "meu"])
    assert [item.name for item in entrant_list] == ["meu", "meu (2)", "meu (3)"]
    assert pickle.loads(pickle.dumps(entrant_list)) == entrant_list


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (UCI + "print 'x'", "line 4: written for Python 2"),
        (UCI + "try: pass\nexcept KeyError, e: pass", "Python 2"),
        (UCI + "try: pass\nexcept (KeyError, OSError), Err: pass", "Python 2"),
        (UCI + "try: pass\nexcept socket.error, E: pass", "Python 2"),
        (OURS + "print('x'", "line 4: SyntaxError"),
        ("x = 1", "no agent in it"),
    ],
)
def test_single_unusable_file_is_refused_with_its_cause(write_file, text, cause):
    with pytest.raises(InputError, match=rf"mine\.py.*{cause}"):
        resolve_entrant(write_file("mine.py", text))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-8"])
def test_crlf_and_byte_order_mark_are_accepted(tmp_path, encoding):
    (tmp_path / "a.py").write_text(OURS + "# é\n", encoding=encoding, newline="\r\n")
    assert resolve_entrant(tmp_path / "a.py").submission.form == "ours"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.binary(max_size=60) | st.text("(\n\t :'x", max_size=40).map(lambda t: (OURS + t).encode())
)
def test_any_bytes_give_an_entrant_or_a_one_line_error(tmp_path, data):
    (tmp_path / "a.py").write_bytes(data)
    try:
        assert resolve_entrant(tmp_path / "a.py").submission
    except InputError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize(
    ("line", "flagged"),
    [
        ("from wumpuslab.agents.meu import MeuAgent as Mine", True),
        ("from wumpuslab.agents import built_in", True),
        ("from wumpuslab.agents import solver", True),
        ("import wumpuslab.agents as a; a.built_in('meu')", True),
        ("from wumpuslab.agents import *; built_in('meu')", True),
        ("import importlib; importlib.import_module('wumpuslab.agents.logic')", True),
        ("from wumpuslab import BeliefAgent, compare_agents, play_game, watch", False),
        ("from wumpuslab.agents import BeliefAgent", False),
        ("from wumpuslab.agents import Agent, Thought  # not built_in", False),
        ("from wumpuslab.worlds.wumpus.beliefs import BeliefTracker", False),
        ("from wumpuslab.decision import decide; import wumpuslab.agents", False),
    ],
)
def test_builtin_agent_import_is_flagged_in_a_helper_module(write_file, line, flagged):
    write_file("helper.py", line)
    assert (
        bool(
            find_builtin_agent_imports(
                resolve_entrant(write_file("a.py", "import helper\n" + OURS)).submission.sources
            )
        )
        == flagged
    )


@pytest.mark.parametrize("types", ["KeyError, OSError", "(KeyError, error)", "KeyError, error"])
def test_python_3_exception_tuple_is_not_python_2(write_file, types):
    source = f"from os import error\n{UCI}try: pass\nexcept {types}: pass"
    assert resolve_entrant(write_file("a.py", source)).submission


def test_every_entry_of_a_class_gets_an_entrant(fault_directory):
    by_name = {entrant.name: entrant for entrant in entrants([fault_directory / "class"])}
    assert {name for name, entrant in by_name.items() if entrant.submission} == {
        "bin", "main", "plain", "renamed", "two_copies", "with_init",
    }  # fmt: skip
    assert len(by_name) == 8
    assert "written in Java" in by_name["java"].problem
    assert "notebook" in by_name["notebook"].problem
    assert by_name["two_copies"].argument.endswith("two_copies/src/MyAI.py")
    assert resolve_entrant(fault_directory / "class/two_copies").name == "two_copies"


def make_source(marker):
    return f"{UCI.replace('pass', 'return self.plan(p)')}# {marker}\n"


def get_source(entrant):
    return entrant.submission.files[entrant.submission.agent_file].decode()


def make_zip(files):
    buffer = BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_differing_copies_are_not_chosen_between(write_file, tmp_path):
    write_file("class/a/v1/MyAI.py", make_source(1))
    write_file("class/a/v2/MyAI.py", make_source(2))
    write_file("class/b/src/MyAI.py", make_source(1))
    write_file("class/b/bin/MyAI.py", make_source(1))
    write_file("class/c/Wumpus_World_Python_Shell/src/MyAI.py", make_source(3))
    write_file("class/c/Wumpus_World_Java_Shell/src/MyAI.java", "class MyAI {}")
    a, b, c = entrants([tmp_path / "class"])
    assert "v1/MyAI.py and v2/MyAI.py" in a.problem
    assert b.argument.endswith("src/MyAI.py")
    assert get_source(c) == make_source(3)


CANVAS_FILES = {
    "ann_LATE_1042_88122_Wumpus AI.zip": make_zip({"Wumpus AI/src/MyAI.py": make_source("ann")}),
    "bob_7_88001_MyAI.py": "import maps\n" + make_source("old"),
    "bob_7_88002_maps.py": "VERSION = 1",
    "bob_7_88200_MyAI-1.py": "import maps\n" + make_source("new"),
    "bob_7_88201_maps-1.py": "VERSION = 2",
    "bob_7_88202_report.pdf": "%PDF",
    "bob_8_88003_first.zip": make_zip({"MyAI.py": make_source("first")}),
    "bob_8_88300_second_try.zip": make_zip(
        {"inner.zip": make_zip({"MyAI.py": make_source("2nd")})}
    ),
    "cat_9_88004_a.zip": make_zip({"MyAI.py": make_source("cat"), "../outside.py": ""}),
    "dan_10_88005_a.zip": make_zip({"MyAI.py": make_source("dan")}),
    "dan_10_88400_a-1.zip": b"PK truncated",
    "eve_11_88006_essay.docx": "",
    "__MACOSX/._bob_7_88001_MyAI.py": "junk",
}


@pytest.mark.parametrize("is_zipped", [True, False])
def test_canvas_download_gives_each_students_newest_attempt(tmp_path, is_zipped):
    path = tmp_path / "submissions.zip"
    path.write_bytes(make_zip(CANVAS_FILES))
    if not is_zipped:
        with zipfile.ZipFile(path) as archive:
            archive.extractall(path := tmp_path / "submissions")
    by_id = {entrant.student_id: entrant for entrant in entrants([path])}
    assert list(by_id) == ["1042", "7", "8", "9", "10", "11"]
    assert [(e.name, e.is_late) for e in by_id.values()][:3] == [
        ("ann", True), ("bob", False), ("bob (2)", False),
    ]  # fmt: skip
    assert get_source(by_id["7"]).endswith("# new\n")
    assert by_id["7"].submission.files["maps.py"] == b"VERSION = 2"
    assert get_source(by_id["8"]).endswith("# 2nd\n")
    assert "escapes its directory" in by_id["9"].problem
    assert "cannot unpack" in by_id["10"].problem
    assert "no agent" in by_id["11"].problem
    for student_id in ("1042", "7", "8"):
        entrant = by_id[student_id]
        assert resolve_entrant(entrant.argument).submission == entrant.submission
    assert not list(tmp_path.rglob("outside.py"))


def test_moodle_download_in_both_layouts(tmp_path):
    files = {
        "Zoë A_101_assignsubmission_file_/MyAI.py": make_source("a"),
        "Zoë A_101_assignsubmission_onlinetext_/onlinetext.html": "<p>",
        "B de la B_102_assignsubmission_file/work.zip": make_zip({"x/MyAI.py": make_source("b")}),
        "C_103_assignsubmission_file_MyAI.py": "import maps\n" + make_source("c"),
        "C_103_assignsubmission_file_maps.py": "",
        "D_104_assignsubmission_file_work.zip": make_zip({"MyAI.py": make_source("d")}),
    }
    (tmp_path / "moodle.zip").write_bytes(make_zip(files))
    results = entrants([tmp_path / "moodle.zip"])
    assert [(e.name, e.student_id, get_source(e)[-2]) for e in results] == [
        ("B de la B", "102", "b"), ("C", "103", "c"), ("D", "104", "d"), ("Zoë A", "101", "a"),
    ]  # fmt: skip
    assert "maps.py" in results[1].submission.files


def make_tar(files, mode="w:gz", link_name=None):
    with tarfile.open(fileobj=(buffer := BytesIO()), mode=mode) as archive:
        for name, content in files.items():
            member, data = tarfile.TarInfo(name), content
            member.size = len(data := data.encode() if isinstance(data, str) else data)
            archive.addfile(member, BytesIO(data))
        if link_name:
            link = tarfile.TarInfo(link_name)
            link.type, link.linkname = tarfile.SYMTYPE, "python3"
            archive.addfile(link)
    return buffer.getvalue()


STUDENT_ARCHIVES = {
    "directory.zip": make_zip({"hw/MyAI.py": UCI, "__MACOSX/hw/._MyAI.py": "", "hw/Icon\r": ""}),
    "backslashes.zip": make_zip({"hw\\src\\MyAI.py": UCI}),
    "nested.zip": make_zip({"hw.zip": make_zip({"MyAI.py": UCI})}),
    "no_slash.zip": make_zip({"hw": "", "hw/MyAI.py": UCI}),
    "last_is_zip.tar": make_tar({"MyAI.py": UCI, "data.zip": make_zip({"a.txt": ""})}, "w"),
    "environment.tgz": make_tar({"hw/MyAI.py": UCI}, link_name="hw/env/bin/python"),
    "short_suffix.txz": make_tar({"./MyAI.py": UCI}, "w:xz"),
}


@pytest.mark.parametrize("name", STUDENT_ARCHIVES)
def test_student_archive_is_named_alike_alone_and_in_a_class(write_file, tmp_path, name):
    write_file("zed.py", OURS)
    (tmp_path / name).write_bytes(STUDENT_ARCHIVES[name])
    for entrant in (*entrants([tmp_path / name]), entrants([tmp_path])[0]):
        assert (entrant.name, get_source(entrant)) == (name.partition(".")[0], UCI)


@pytest.mark.parametrize("encoded_name", ["Zoe\u0308".encode(), "Zoë".encode(), b"Zo\x89"])
def test_zip_name_without_utf8_flag_is_decoded(tmp_path, encoded_name):
    placeholder = "#" * len(encoded_name)
    data = make_zip({f"{placeholder}/MyAI.py": UCI, "Al/MyAI.py": UCI, "Al:Zone.Identifier": ""})
    (tmp_path / "class.zip").write_bytes(data.replace(placeholder.encode(), encoded_name))
    assert [entrant.name for entrant in entrants([tmp_path / "class.zip"])] == ["Al", "Zoë"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            ["al7_question_55_801_MyAI.py", "bo8_question_55_802_MyAI.py", "cy_9_link.html"],
            [("al", "7"), ("bo", "8"), ("cy", "9")],
        ),
        (
            [
                f"hw_{student}_attempt_2026-10-01-12-30-45{ending}"
                for student in ("al", "bo")
                for ending in (".txt", "_MyAI.py")
            ],
            [("hw_al", ""), ("hw_bo", "")],
        ),
        (["al/MyAI.py", "bo/MyAI.py", "index.html"], [("al", ""), ("bo", "")]),
    ],
)
def test_other_downloads_give_one_row_for_each_student(tmp_path, names, expected):
    (tmp_path / "class.zip").write_bytes(make_zip(dict.fromkeys(names, UCI)))
    results = entrants([tmp_path / "class.zip"])
    assert [(entrant.name, entrant.student_id) for entrant in results] == expected
    assert [get_source(entrant) for entrant in results[:2]] == [UCI, UCI]


def test_utf16_source_and_deflate64_name_their_causes(write_file, tmp_path):
    write_file("fine.py", OURS)
    (tmp_path / "utf16.zip").write_bytes(make_zip({"MyAI.py": UCI.encode("utf-16")}))
    with zipfile.ZipFile(tmp_path / "deflate64.zip", "w") as archive:
        archive.writestr("MyAI.py", UCI)
        archive.filelist[0].compress_type = 9
    problems = {entrant.name: entrant.problem for entrant in entrants([tmp_path])}
    assert "save it as UTF-8" in problems["utf16"]
    assert "compression method" in problems["deflate64"]


def test_oversized_archive_inside_a_class_archive_fails_alone(tmp_path):
    with zipfile.ZipFile(tmp_path / "class.zip", "w") as archive:
        archive.writestr("large.zip", make_zip({"MyAI.py": UCI}))
        archive.writestr("zeros.tar.gz", bytes(1000))
        archive.writestr("fine.py", UCI)
        archive.filelist[0].file_size = 2**30
    fine, large, zeros = entrants([tmp_path / "class.zip"])
    assert fine.submission and "too large" in large.problem and "damaged" in zeros.problem


def test_oversized_and_linked_archives_are_not_run(tmp_path, write_file):
    write_file("class/fine.py", UCI)
    many = {f"{index}.txt": "" for index in range(archives.SUBMISSION_LIMIT.file_count)}
    (tmp_path / "class/many.zip").write_bytes(make_zip(many | {"MyAI.py": UCI}))
    (tmp_path / "class/rooted.zip").write_bytes(make_zip({"C:\\MyAI.py": UCI}))
    with tarfile.open(tmp_path / "class/linked.tar.gz", "w:gz") as archive:
        link = tarfile.TarInfo("MyAI.py")
        link.type, link.linkname = tarfile.SYMTYPE, "../fine.py"
        archive.addfile(link)
    with zipfile.ZipFile(tmp_path / "class/large.zip", "w") as archive:
        archive.writestr("MyAI.py", UCI)
        archive.filelist[0].file_size = 2**30
    problems = {entrant.name: entrant.problem for entrant in entrants([tmp_path / "class"])}
    assert problems["fine"] == ""
    assert "too large" in problems["many"] and "too large" in problems["large"]
    assert "escape" in problems["rooted"] and "escape" in problems["linked"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from([make_zip, make_tar]), st.integers(0, 400), st.binary(min_size=1, max_size=4)
)
def test_damaged_archive_gives_entrants_or_a_one_line_error(tmp_path, make_archive, offset, noise):
    data = make_archive({"a/MyAI.py": UCI, "b.zip": make_zip({"MyAI.py": UCI})})
    (tmp_path / "class.zip").write_bytes(data[:offset] + noise + data[offset + len(noise) :])
    try:
        assert all(e.submission or e.problem for e in entrants([tmp_path / "class.zip"]))
    except InputError as error:
        assert "\n" not in str(error)


def test_wildcards_are_expanded_without_a_shell(write_file, tmp_path):
    write_file("a.py", OURS)
    write_file("b.py", OURS)
    assert [e.name for e in entrants(["*.py"], base_directory=tmp_path)] == ["a", "b"]


@pytest.mark.parametrize("line", ["# class A(\n", "x = 'name{}'\n", "# def program wumpuslab\n"])
def test_large_source_file_is_recognized(write_file, line):
    """Quadratic matching would take many seconds on these."""
    source = "import wumpuslab\n" + "".join(map(line.format, range(8000)))
    path = write_file("a.py", source + "class A:\n    def act(self, p): pass\n")
    assert resolve_entrant(path).submission.form == "ours"


@pytest.mark.parametrize("other", ["b.ipynb", "bin/MyAI.py", "b/MyAI.java"])
def test_class_of_two_keeps_both_entries(write_file, tmp_path, other):
    write_file("a.py", OURS)
    write_file(other, UCI)
    assert len(entrants([tmp_path])) == 2
    assert len(entrants([tmp_path], keep_unusable=True, is_one_student=True)) == 1
