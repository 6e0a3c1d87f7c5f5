"""From typed words to an operation's arguments."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilgate_cli.commands import Grammar, Request
from hilgate_cli.session import split_line
from hilgate_sdk import Bench, Misuse
from support.frontends import OwnPlugins


@pytest.fixture
def parse(project):
    grammar = Grammar(project.bench(OwnPlugins()))

    def parse(line):
        grammar.parse(shlex.split(line), request := Request())
        return request

    return parse


@pytest.mark.parametrize(
    ("line", "arguments"),
    [
        ("echo", {}),
        ("say-back a.elf --image b.elf", {"images": ["a.elf", "b.elf"]}),
        ("echo --words 0x2 --pause-s -1 --halt", {"words": "0x2", "pause_s": "-1", "halt": True}),
        ("echo --no-reset --words 0", {"reset": False, "words": "0"}),
        ("echo --set a=1=2 --set b=", {"values": {"a": "1=2", "b": ""}}),
        ("echo --watch u --until --json", {"watch": {"port_id": "u", "until": "--json"}}),
        ("echo --until a --until ''", {"watch": {"until": ["a", ""]}}),
        ("echo --watch-max-bytes 3", {"watch": {"max_bytes": "3"}}),
        ("echo -- --halt", {"images": ["--halt"]}),
    ],
)
def test_words_become_arguments(parse, line, arguments):
    request = parse(line)
    assert request.target.name == "echo"
    assert request.arguments == {"reset": True, **arguments}
    assert not request.json


@pytest.mark.parametrize(
    "line",
    [
        "--json --timeout-s 2 --wait-s 3 end with 1",
        "end --json with --timeout-s=2 1 --wait-s 3",
        "--timeout-s 9 end with 1 --json --timeout-s 2 --wait-s 3",
    ],
)
def test_shared_options_go_anywhere(parse, line):
    request = parse(line)
    assert (request.command, request.arguments) == ("end with", {"code": "1"})
    assert (request.json, request.timeout_s, request.wait_s) == (True, 2, 3)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("ecko", "did you mean 'echo'?"),
        ("end", "Missing command: one of with."),
        ("end wiht", "did you mean 'with'?"),
        ("end with", "CODE"),
        ("end with 1 2", "extra argument"),
        ("echo --hlat", "--halt"),
        ("echo --words 1 --words 2", "more than once"),
        ("echo --set a", "KEY=VALUE"),
        ("echo --set a=1 --set a=2", "each key once"),
        ("echo --timeout-s nan", "seconds"),
        ("--wait-s -1 echo", "seconds"),
        ("call echo {", "not valid JSON"),
        ("call echo []", "JSON object"),
        ("""call echo '{"halt": true, "halt": false}'""", "twice"),
        ("call widen", "no tool 'widen'"),
    ],
)
def test_wrong_usage_names_its_cause(parse, line, cause):
    with pytest.raises(Misuse) as raised:
        parse(line)
    assert cause in raised.value.summary


def test_help_comes_from_the_declaration(parse):
    overview = parse("--help").target["document"]
    assert "Give the arguments back.\n" in overview
    assert "end with" in overview
    text = parse("echo --help").target["document"]
    for part in ("[IMAGE]...", "--mode run|halt", "--reset / --no-reset", "[default: 64]"):
        assert part in text
    assert text.endswith("Example:\n  hilgate echo a.elf")
    assert [parse(line).target["document"] for line in ("help", "help echo")] == [overview, text]


def test_a_step_whose_watch_only_a_plan_judges_cannot_be_called(project):
    with pytest.raises(Misuse, match="no tool 'uart_open'"):
        Grammar(project.bench()).parse(["call", "uart_open", '{"fail_on": ["x"]}'], Request())


def test_paths_start_where_the_user_stands(project, parse, monkeypatch, tmp_path):
    project.configure({})
    project.write("build/a.elf", "")
    monkeypatch.chdir("build")
    images = parse("echo a.elf ../b.elf /c.elf").arguments["images"]
    assert images == ["build/a.elf", "build/../b.elf", "/c.elf"]
    assert parse("""call cat '{"path": "a.elf"}'""").arguments == {"path": "a.elf"}
    monkeypatch.chdir(tmp_path)
    assert parse("echo a.elf").arguments["images"] == ["a.elf"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (" # a comment\n", []),
        ("hilgate echo 'a b' \"c'd\" #e\r\n", ["echo", "a b", "c'd", "#e"]),
        (r"echo build\new.elf --until t=(\d+)", ["echo", r"build\new.elf", "--until", r"t=(\d+)"]),
        ('call echo {"a": "b c"} --wait-s 1', ["call", "echo", '{"a": "b c"}', "--wait-s", "1"]),
        ("""call echo '{"a": 1}'""", ["call", "echo", '{"a": 1}']),
        (r'["echo", "a\n\"b"]', ["echo", 'a\n"b']),
    ],
)
def test_a_session_splits_lines(line, words):
    assert split_line(line) == words


PIECES = ["echo", "call", "end", "with", "--json", "--set", "--", "-h", *"-='\"{}[]1\0\\é"]


@given(st.lists(st.sampled_from([*PIECES, " ", " ", " ", " "])).map("".join))
def test_any_line_is_understood_or_refused(line):
    grammar = Grammar(Bench.open(plugins=OwnPlugins()))
    try:
        grammar.parse(split_line(line), request := Request())
    except Misuse as error:
        refusal = error
    else:
        assert (request.target is None) <= (request.command is None)
        return
    assert refusal.causes
