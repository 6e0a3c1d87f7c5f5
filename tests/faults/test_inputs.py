"""Every kind of workspace file: out of bounds, past its limit, ten times as large, oddly saved."""

import cProfile
import os
import pstats

import pytest

from support import inputs
from support.board import FIRMWARE, Board
from support.image_files import FLASH, hex_file
from support.inputs import INPUTS
from support.project import Project
from support.staged import fault

each_kind = pytest.mark.parametrize("kind", INPUTS)


@pytest.fixture(scope="module")
def board():
    """Nothing here changes its flash, so one serves all."""
    with Board() as shared:
        shared.load(FIRMWARE)
        yield shared


@pytest.fixture
def read(project, board):
    bench = project.bench()

    def read(kind, path):
        inputs.configure(project, board, path)
        return inputs.read(bench, kind, path)

    return read


@each_kind
def test_only_an_ordinary_file_inside_the_workspace_is_read(project, read, kind):
    name, content = INPUTS[kind].name, INPUTS[kind].make(2)
    (project.root.parent / name).write_text(content)
    (project.root / f"link-{name}").symlink_to(project.root.parent / name)
    (project.root / "up").symlink_to(project.root.parent)
    os.mkfifo(project.root / f"fifo-{name}")
    for path in (f"../{name}", f"link-{name}", f"up/{name}", str(project.root.parent / name)):
        assert "outside the workspace" in str(read(kind, path)), path
    assert "not a regular file" in str(read(kind, f"fifo-{name}"))
    assert read(kind, project.write(name, content)).ok


@each_kind
def test_a_file_from_a_windows_editor_in_a_folder_with_accents(project, read, kind):
    name, content = INPUTS[kind].name, INPUTS[kind].make(2)
    saved = "\ufeff" + content.rstrip().replace("\n", "\r\n")
    result = read(kind, project.write(f"Mes données [v2]/été {name}", saved))
    assert result.ok, result


@each_kind
def test_ten_times_the_input_is_at_most_ten_times_the_work(project, read, kind):
    """Counts function calls, which the machine's load does not change."""

    def work(count):
        path = project.write(INPUTS[kind].name, INPUTS[kind].make(count))
        with cProfile.Profile() as profile:
            assert read(kind, path).ok
        return pstats.Stats(profile).total_calls

    work(1)
    assert work(500) <= 11 * work(50)


def _aliases():
    levels = [f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 9)}]" for n in range(12)]
    return "\n".join(["l0: &l0 [x]", *levels])


def _entities():
    levels = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 9}">' for n in range(12))
    return f'<!DOCTYPE d [<!ENTITY e0 "x">{levels}]><device>&e12;</device>'


def _repeats():
    step = "uart_read, timeout_s: 1, comparator: {pattern: '((a{999}){999}){999}'}"
    return INPUTS["plan"].make(1).replace("uart_write, text: line 0", step)


HOSTILE = {
    "aliases": ("plan", _aliases, "200000 values"),
    "nesting": ("plan", lambda: "steps: " + "[" * 100_000, "deeper than 40"),
    "repeats": ("plan", _repeats, "repeats"),
    "span": ("hex", lambda: hex_file((FLASH, b"a"), (0xFFFF_FFF0, b"z")), "0xfffffff0"),
    "toml": ("checks", lambda: "check = " + "[" * 100_000, "c.toml"),
    "message": ("dbc", lambda: INPUTS["dbc"].make(1).replace(": 8", ": 4000000000"), "1785"),
    "entities": ("svd", _entities, "ntit"),
    "array": (
        "svd",
        lambda: INPUTS["svd"].make(1).replace("R0</name>", "R%s</name><dim>4000000000</dim>"),
        "4096 copies",
    ),
}


@pytest.fixture
def refusal_under_a_cap(project, board, hilgate, tmp_path):
    def refusal(kind):
        name = INPUTS[kind].name
        inputs.configure(project, board, name)
        words = {
            "plan": ["check-plan", name],
            "checks": ["check", name],
            "hex": ["flash", name],
            "dbc": ["call", "can_exchange", '{"message": "M0", "comparator": {"id": 1}}'],
            "svd": ["ram", "P.R0"],
        }
        with fault("cap", "start", tmp_path / "witness"):
            status, result = hilgate(*words[kind])
        assert status in (1, 2), result
        assert "MemoryError" not in str(result)
        return str(result)

    return refusal


@pytest.mark.parametrize("name", HOSTILE)
def test_a_small_file_that_would_cost_much_is_refused(project, refusal_under_a_cap, name):
    kind, make, said = HOSTILE[name]
    project.write(INPUTS[kind].name, make())
    assert said in refusal_under_a_cap(kind)


@each_kind
def test_a_file_past_its_limit_is_refused_unread(project, refusal_under_a_cap, kind):
    os.truncate(project.root / project.write(INPUTS[kind].name, ""), 8 << 30)
    assert str(INPUTS[kind].limit_bytes) in refusal_under_a_cap(kind)


def test_a_config_from_a_windows_editor_for_a_project_with_accents(tmp_path, board):
    project = Project(tmp_path / "Mes projets" / "carte d'été")
    project.configure({})
    lines = [
        "\ufeffversion: 1",
        f"workspace_root: {project.root}  ",
        "devices:",
        f"  dut: {{plugin: sim, board: {board.folder}, flash_address: 0X08000000,",
        "        auto_recover: OFF, permissions: {allow_reset: Yes, allow_flash: off}}",
    ]
    project.config_path.write_bytes("\r\n".join(lines).encode())
    with project.bench() as bench:
        assert bench.call("reset_target").ok
        entry = bench.source.current().devices["dut"]
    assert (entry.settings.flash_address, entry.settings.auto_recover) == (FLASH, "off")
    assert entry.granted == {"allow_reset"}
