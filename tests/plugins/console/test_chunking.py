"""No way of cutting the bytes changes a verdict, its value or what it consumes."""

import contextlib
import itertools
import re

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from hilgate_console.comparator import Comparator
from hilgate_console.tape import Piece, Tape
from hilgate_console.transcript import Dialect, Place, Transcript
from hilgate_console.verdicts import Scan
from hilgate_sdk import HilError, Invalid, Journal, Position
from hilgate_sdk.comparators import Range


def pieces(events, cuts=()):
    """Text is received; a pair is any other event."""
    offset = 0
    for event in events:
        kind, data = event if isinstance(event, tuple) else ("rx", event)
        data = data.encode() if isinstance(data, str) else data
        inner = [n for n in range(1, len(data)) if kind == "rx" and offset + n in cuts]
        for start, end in itertools.pairwise([0, *inner, len(data)]):
            yield Piece(kind, 0.0, data[start:end], Position())
        offset += len(data)


def verdict(comparator, events, cuts=(), deadline=None, prompt=None):
    scan = Scan("uart", Dialect(prompt=prompt), Place(), [comparator])
    found = scan.expect(pieces(events, cuts), deadline)
    return found and (found[1].text, found[1].value, scan.transcript.bytes_up_to(found[1].end))


def forbidden(comparator, events, cuts=()):
    scan = Scan("uart", Dialect(), Place(), [comparator], forbidden=True)
    return bool(scan.absent(pieces(events, cuts), ()))


EVERY_BYTE = range(10_000)
cuts = st.one_of(st.just(EVERY_BYTE), st.sets(st.integers(0, 60)))
atoms = st.sampled_from(["a", "b", "1", " ", r"\d", r"\w", r"\s", ".", "[ab]", "[^a]", "ab"])
repeats = st.sampled_from(["", "", "+", "*", "?", "+?", "*?", "{2}", "{1,2}"])
assertions = st.sampled_from([r"\b", r"\B", "$", "^", "(?<=a)", "(?<!b)", r"(?<=a\b)"])
expressions = st.recursive(
    st.one_of(st.builds(str.__add__, atoms, repeats), assertions),
    lambda inner: st.one_of(
        st.builds(str.__add__, inner, inner),
        st.builds("(?:{}|{})".format, inner, inner),
        st.builds("(?:a{}){}".format, inner, repeats),
        st.builds("(?{}{})".format, st.sampled_from("=!"), inner),
    ),
    max_leaves=5,
)


@settings(max_examples=400)
@given(expressions, st.lists(st.text("aab1 \n", max_size=10), min_size=5, max_size=5), cuts)
def test_a_match_is_the_one_that_python_finds_in_the_whole_text(pattern, texts, cuts):
    try:
        comparator = Comparator(pattern=pattern)
    except Invalid:
        assume(False)
    oracle = re.compile(pattern.replace("$", r"(?=\n)"), re.MULTILINE)
    for text in texts:
        text += "\n.\n"
        expected = oracle.search("\n" + text, 1)
        whole = verdict(comparator, [text])
        assert verdict(comparator, [text], cuts) == whole
        if whole and whole[0]:
            assert (whole[0], whole[2]) == (expected[0], expected.end() - 1)
        elif expected and expected[0]:
            assert verdict(comparator, [text], cuts, deadline=1.0)[0] == expected[0]
        for length in range(len(text)):  # whatever is judged early stays true
            assert verdict(comparator, [text[:length]]) in (None, whole)


WORDS = ["OK", "NOT ", "t=", "2", "35", ".", "e-", "0x", "é", "€", " ", "> ", "\r", "\n", "\r\n"]
NOISE = [b"\x1b[0m", b"\x1b[1;31m", b"\x1b", b"\x1b[", b"\xff", b"\xe2", b"\x00"]
streams = st.lists(st.sampled_from([*map(str.encode, WORDS), *NOISE]), max_size=14).map(b"".join)
sends = st.sampled_from(["OK\n", "t=2\r", "NOT OK\r\n", "O", "K\n"]).map(lambda t: ("tx", t))
COMPARATORS = [
    Comparator(equals="OK"),
    Comparator(text="é"),
    Comparator(text="OK"),
    Comparator(text="\n"),
    Comparator(hex="ff ??"),
    Comparator(pattern=r"\bOK$"),
    Comparator(pattern=r"^.*€.*"),
    Comparator(pattern=r"(\d)\1"),
    Comparator(pattern=r"(\d+(?:\.\d+)?)", range=Range(min=2, max=40)),
    Comparator(pattern=r"(\d\d?)", range=Range(min=2, max=40)),
]


@settings(max_examples=200)
@given(st.lists(st.one_of(streams, streams, sends, st.just(("mark", "reset"))), max_size=5), cuts)
def test_colours_utf8_marks_and_echo_do_not_depend_on_chunks(events, cuts):
    for comparator in COMPARATORS:
        assert verdict(comparator, events, cuts, 1.0, "> ") == verdict(
            comparator, events, (), 1.0, "> "
        )
        assert forbidden(comparator, events, cuts) == forbidden(comparator, events)


@given(st.lists(st.sampled_from([*WORDS, "\x1b[0m"]), max_size=12).map("".join), cuts)
def test_equals_agrees_with_splitting_the_whole_text(text, cuts):
    *lines, _unfinished = re.split(r"[\r\n]", text.replace("\x1b[0m", ""))
    expected = any(line.strip() == "OK" for line in lines)
    assert bool(verdict(Comparator(equals="OK"), [text], cuts)) == expected


@given(st.lists(streams.filter(bool), max_size=5), st.integers(1, 9))
def test_reading_in_steps_gives_the_same_text(records, step):
    with contextlib.closing(Journal()) as journal:
        journal.append([("rx", 0.0, data) for data in records])
        tape, place, text = Tape(journal), Place(), ""
        while place.position < journal.end:
            transcript = Transcript(Dialect(), place)
            for piece in tape.pieces(place.position, journal.end, limit=step):
                transcript.feed(piece)
            place, text = transcript.place(), text + transcript.text[transcript.origin :]
    whole = Transcript(Dialect(), Place())
    whole.feed(Piece("rx", 0.0, b"".join(records), Position()))
    assert text == whole.text[1:]


@pytest.mark.parametrize("cuts", [(), EVERY_BYTE])
@pytest.mark.parametrize(
    ("sent", "output", "text", "counts"),
    [
        (["say hello\n"], "say hello\r\n", "hello", False),
        (["say hello\r\n"], "say hello\r", "hello", False),
        (["say hello\n"], "say hello\r\nhello\r\n", "hello", True),
        (["say hello\n"], "hello\r\n", "hello", True),
        (["say hello\n"], "tick\r\n$ say hello\r\n", "hello", False),
        (["say hello\n"], "say [tick]\r\nhello\r\n", "hello", False),
        (["say hello\n"], "s[tick]\r\n[tick]\r\na[tick]\r\ny hello\r\n", "hello", False),
        (["say hello\n"], "s[tick]\r\nay hello\r\nhello\r\n", "hello", True),
        (["say hello world\n"], "say hello", "hello", False),
        (["say ", "hel", "lo\n"], "say hello\r\n", "hello", False),
        (["say hello\n", "hello\n"], "say hello\r\nhello\r\n", "hello", False),
        (["ping\n", "ping\n"], "ping\r\nping\r\n", "ping", False),
        (["ping\n"], "ping\r\nping\r\n", "ping", True),
        (["status\n"], "status: OK\r\n", "status: OK", True),
        (["led on\n"], "led is on\r\n", "on", True),
    ],
)
def test_echo(sent, output, text, counts, cuts):
    events = [*(("tx", each) for each in sent), output]
    assert bool(verdict(Comparator(text=text), events, cuts)) == counts


def test_a_loose_pattern_does_not_pass_on_a_prompt_and_an_echo():
    assert not verdict(Comparator(pattern=".*done"), [("tx", "say done\n"), "$ say done\r\n"])
    assert not verdict(Comparator(pattern=".*done"), [("tx", "is done?\n"), "$ is done?\r\n"])


@pytest.mark.parametrize("cuts", [(), EVERY_BYTE])
@pytest.mark.parametrize(
    ("output", "counts"),
    [("ERROR off\r\n", False), ("ERROR: boom\r\n", True), ("fatal ERROR off\r\n", True)],
)
def test_only_a_certain_echo_excuses_a_forbidden_text(output, counts, cuts):
    assert forbidden(Comparator(text="ERROR"), [("tx", "ERROR off\n"), output], cuts) == counts


def test_a_reset_starts_a_line_and_a_gap_completes_no_number():
    assert verdict(Comparator(equals="OK"), ["NOT ", ("mark", "reset"), "OK\r"])
    number = Comparator(pattern=r"(\d+)", range=Range(min=20, max=30))
    assert not verdict(number, ["23", ("down", "reset"), ("up", ""), "C\n"])
    with pytest.raises(HilError, match="away"):
        forbidden(number, [("down", "reset"), ("up", "")])


def test_a_match_that_the_end_of_an_absence_cuts_is_finished():
    def found(window, grace):
        scan = Scan("uart", Dialect(), Place(), [Comparator(text="ERROR")], forbidden=True)
        return scan.absent(pieces([window]), pieces([grace]))

    assert found("ERR", "OR")
    assert not found("ERR", "ATA ERROR")


def test_an_endless_line_takes_bounded_memory():
    block = Piece("rx", 0.0, b"x" * 65536, Position())
    scan = Scan("uart", Dialect(), Place(), [Comparator(equals="OK")])
    assert not scan.expect([block] * 100, None)
    assert len(scan.transcript.text) < 100_000
    with pytest.raises(HilError, match="still open"):
        Scan("uart", Dialect(), Place(), [Comparator(pattern="x.*")]).expect([block] * 100, None)


@settings(max_examples=300)
@given(st.text(r"ab()[]{}?*+|\^$.<>=!:#P,1xi-", max_size=8))
def test_no_pattern_gives_a_traceback(pattern):
    with contextlib.suppress(Invalid):
        assert verdict(Comparator(pattern=pattern), ["ab1\n"], EVERY_BYTE, 1.0) == verdict(
            Comparator(pattern=pattern), ["ab1\n"], (), 1.0
        )
