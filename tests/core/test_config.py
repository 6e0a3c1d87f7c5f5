import codecs
import contextlib
from typing import Literal

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilgate import Bench, HilError
from hilgate_sdk import Invalid, Unreadable, field, parse_config, read_document, structure

CLEAN = """\
version: 1
workspace_root: ROOT
devices:
  dut:
    plugin: probe
    serial: 000123456
    flash_address: 0x08000000
    auto_recover: off
    permissions: {allow_flash: true, allow_reset: no}
"""


@pytest.fixture
def parse(project, rig):
    def parse(text, encode=str.encode):
        source = encode(text.replace("ROOT", str(project.root)))
        return parse_config(source, project.config_path, rig.plugins())

    return parse


@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.encode("utf-16"),
        lambda text: f"---\n# é\n{text.replace('true', 'True')}\n\n---\n".encode(),
    ],
)
def test_values_mean_what_was_typed(parse, encode):
    dut = parse(CLEAN, encode).devices["dut"]
    settings = dut.settings
    assert (settings.serial, settings.flash_address, settings.auto_recover) == (
        "000123456",
        1 << 27,
        "off",
    )
    assert dut.granted == {"allow_flash"}


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("serial:", "serail:", "line 6: devices.dut.serail: unknown key; did you mean 'serial'"),
        ("allow_flash", "allow_flsh", "line 9: .*did you mean 'allow_flash'"),
        ("true", "1", "allow_flash: must be true or false"),
        ("true", "", "allow_flash: must be true or false, not empty"),
        ("0x08000000", "08000000", "line 7: .*octal or decimal"),
        ("version: 1", "version: 2", "reads version 1"),
        ("ROOT", "firmware", "must be an absolute path"),
        ("ROOT", "/", "is inside it"),
        ("    auto", "    serial: x\n    auto", "line 8: duplicate key 'serial', also on line 6"),
        ("    plugin: probe\n", "", "devices.dut.plugin: is required"),
        ("    serial", "\tserial", "line 6: .*a tab"),
        ("000123456", "!!python/name:os.system x", "tags are not supported"),
    ],
)
def test_a_fault_is_named_with_its_line(parse, old, new, said):
    with pytest.raises(HilError, match=said) as refusal:
        parse(CLEAN.replace(old, new))
    assert refusal.value.error_type == "config_invalid"


def test_a_config_reached_through_a_link_in_the_workspace_is_refused(project, rig):
    project.configure({})
    (project.root / "link.yaml").symlink_to(project.config_path)
    with Bench.open(project.root / "link.yaml", plugins=rig.plugins()) as bench:
        assert "is inside it" in bench.call("reset").summary


def test_the_config_is_found_from_a_subfolder(project):
    project.configure({})
    (project.root / "src").mkdir()
    assert Bench.open(workspace=project.root / "src").workspace.root == project.root


def test_anchors_and_merges():
    document = read_document(b"a: &base {x: 1, y: 2}\nb: {<<: *base, y: 3}")
    assert document.data["b"] == {"x": "1", "y": "3"}


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("[" * 10_000, "nested deeper"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)),
            "nested deeper",
        ),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)),
            "more than",
        ),
        ("a: &a [*a]", "no anchor"),
        ("#" * (1 << 21), "larger than"),
        ("a: 1\n---\nb: 2", "second document"),
    ],
    ids=["depth", "depth by alias", "alias bomb", "loop", "size", "documents"],
)
def test_limits(source, said):
    with pytest.raises(Unreadable, match=said):
        read_document(source.encode())


YAML_PIECES = [
    *"[]{},:-?&*!|>%@'\"\\#\n\t ax1\0",
    "<<: ",
    ": ",
    "- ",
    "---\n",
    "%YAML 1.9\n",
    "\\U",
    "&a ",
    "*a ",
]


@given(
    st.binary() | st.lists(st.sampled_from(YAML_PIECES)).map(lambda parts: "".join(parts).encode())
)
def test_no_file_gives_a_traceback(source):
    with contextlib.suppress(Unreadable):
        assert isinstance(read_document(source).data, dict | list | str | None)


@attrs.frozen(kw_only=True)
class Sample:
    wait_s: float = field("", 0.0, maximum=60)
    flag: bool = field("", False)
    data: tuple[int, ...] = field("", ())
    until: str | list[str] | None = field("", None)
    mode: Literal["run", "halt"] = field("", "run")
    value: int | float | None = field("", None)
    inner: "Sample | None" = field("", None)


@pytest.mark.parametrize(
    ("given_value", "expected"),
    [
        ({"wait_s": "5", "data": "[1, 2]", "flag": "false"}, Sample(wait_s=5, data=(1, 2))),
        ({"until": "[1, 2]"}, Sample(until="[1, 2]")),
        ({"until": ["a", 1], "mode": "HALT"}, Sample(until=["a", "1"], mode="halt")),
        ({"value": "0xffffffffffffffff"}, Sample(value=2**64 - 1)),
        ({"inner": '{"value": "1.5"}'}, Sample(inner=Sample(value=1.5))),
    ],
)
def test_a_value_with_one_reading_converts(given_value, expected):
    assert structure(given_value, Sample) == expected


@pytest.mark.parametrize(
    ("given_value", "said"),
    [
        ({"wait_s": "soon"}, "wait_s: must be a finite number"),
        ({"wait_s": float("nan")}, "wait_s: must be a finite number"),
        ({"wait_s": True}, "wait_s: must be a finite number"),
        ({"wait_s": 61}, "wait_s: must be at most 60"),
        ({"flag": 0}, "flag: must be true or false"),
        ({"data": "12"}, "data: must be a list"),
        ({"data": [1, 1.5]}, r"data\[1\]: must be an integer"),
        ({"value": "010"}, "value: .*octal or decimal"),
        ({"inner": {"inner": {"mode": "walk"}}}, "inner.inner.mode: must be one of run, halt"),
    ],
)
def test_any_other_value_is_refused_by_field(given_value, said):
    with pytest.raises(Invalid, match=said):
        structure(given_value, Sample)


FIELDS = st.sampled_from(list(attrs.fields_dict(Sample)))
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text()


@given(st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(FIELDS, inner)))
def test_no_value_gives_a_traceback(value):
    with contextlib.suppress(Invalid):
        assert isinstance(structure(value, Sample), Sample)
