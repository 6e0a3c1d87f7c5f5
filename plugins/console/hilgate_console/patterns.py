r"""Regular expressions over text that is still arriving.

`^`, `$` and `.` go by lines, whether CR, LF or CRLF ends them, and `\n` also takes CRLF.

Whether more text could change a match is asked of a second expression, the probe. It runs on the
text plus `UNKNOWN`, which every part of it accepts, so it ends past the text exactly if matching
had to look there. The `regex` module's partial matching misses some of those cases.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import Literal

import regex

from hilgate_console.numbers import Group
from hilgate_sdk import Invalid
from hilgate_sdk.comparators import PATTERN_TIMEOUT_S, compile_pattern

UNKNOWN = "\ud800"  # no decoder yields it
_NOISE = r"\x00\udc80-\udcff"  # what a UART makes of the glitch of a reset
_PAST_END = r"\Z|\ud800"
_Variant = Literal["open", "ended", "probe"]
_TOKEN = re.compile(
    r"""
      (?P<comment> \(\?\#[^)]*\) )
    | (?P<flags>   \(\?[aimsux]+\) )
    | (?P<ahead>   \(\?[=!] )
    | (?P<behind>  \(\?<[=!] )
    | (?P<backref> \\[1-9]\d?(?!\d) | \(\?P=\w+\) )
    | (?P<group>   \( (?: \?P?<\w+> | \?[aimsu]*(?:-[ims]+)?: | \?> | \?\(\w+\) | (?![?*]) ) )
    | (?P<close>   \) )
    | (?P<plain>   [|*+?] | \{\d+\} | \{\d*,\d*\} )
    | (?P<start>   \^ | \\A )
    | (?P<end>     \$ | \\[Zz] )
    | (?P<edge>    \\[bB] )
    | (?P<foreign> \(. | \\[GKLRXgmM] )
    | (?P<atom>    \[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\] | \\[pPN]\{[^}]*\} | \\[pP]\w
                   | \\x\w{2} | \\u\w{4} | \\U\w{8} | \\[0-7]{1,3} | \\. | \. )
    | (?P<literal> . )
    """,
    re.VERBOSE | re.DOTALL,
)


class Pattern:
    def __init__(self, source: str, prompt: str | None = None) -> None:
        self.source, self._line_start = source, f"(?<={line_start(prompt)})"
        self._flags = compile_pattern(source).flags & ~regex.VERBOSE
        self._tokens = list(_tokens(source))
        # Whether a match, once there, stays there in some form whatever follows.
        self.lasts = not any(text == "(?!" for _, text in self._tokens)
        self.open = self._compile("open")

    @functools.cached_property
    def ended(self) -> regex.Pattern[str]:
        """For text that has ended. In `open`, an assertion needs the character that it is about."""
        return self._compile("ended")

    @functools.cached_property
    def probe(self) -> regex.Pattern[str]:
        return self._compile("probe")

    @functools.cached_property
    def group(self) -> Group:
        return Group.among(self._tokens)

    def matches_empty_text(self) -> bool:
        try:
            return bool(self.ended.search("\n", 1, timeout=PATTERN_TIMEOUT_S))
        except TimeoutError:
            raise Invalid("backtracks for too long: avoid nested repeats") from None

    def undecided_from(self, text: str, start: int) -> int:
        """No attempt that begins before this can reach the end of the text."""
        found = self._alphabet_run.match(text, start, timeout=PATTERN_TIMEOUT_S)
        return found.start() if found else start

    @functools.cached_property
    def _alphabet_run(self) -> regex.Pattern[str]:
        atoms = {text for kind, text in self._tokens if kind == "atom"}
        if not atoms or re.search(r"\(\?[-aimsu]+:", self.source):
            atoms = {r"[\s\S]"}
        return regex.compile(f"(?r)(?:{'|'.join(sorted(atoms))})*+", self._flags)

    def _compile(self, variant: _Variant) -> regex.Pattern[str]:
        return regex.compile(self._render(iter(self._tokens))[variant], self._flags)

    def _render(self, tokens: Iterator[tuple[str, str]]) -> dict[_Variant, str]:
        """All three variants, up to the end of the current group."""
        whole: dict[_Variant, str] = {"open": "", "ended": "", "probe": ""}
        for kind, text in tokens:
            if kind == "close":
                break
            if kind in ("group", "ahead", "behind"):
                inner = self._render(tokens)
                now, ended, probe = (f"{text}{inner[variant]})" for variant in whole)
                if kind == "ahead":
                    probe = rf"(?|(?>{inner['probe']})\Z|{now})"
                elif kind == "behind":
                    probe = rf"(?:{_PAST_END}|{now})" if now != ended else rf"(?:\Z|{now})"
            elif kind == "start":
                now = ended = self._line_start
                probe = rf"(?:\Z|{now})"
            elif kind in ("end", "edge"):
                test = r"(?=\r|(?<!\r)\n)" if kind == "end" else text
                now = rf"(?:(?=[\s\S]){test})"
                ended = rf"(?:(?<![\r\n])\Z|{test})" if kind == "end" else test
                probe = f"(?:{_PAST_END}|{test})"
            elif kind == "backref":
                now = ended = f"(?:{text})"
                probe = rf"(?:\Z|{text}|[^\r\n]*\ud800)"
            else:
                now = ended = text
                probe = f"(?:{_PAST_END}|{text})" if kind == "atom" else text
            whole["open"] += now
            whole["ended"] += ended
            whole["probe"] += probe
        return whole


@functools.lru_cache(maxsize=256)
def prepared(source: str, prompt: str | None = None) -> Pattern:
    """Raises `Invalid`."""
    try:
        return Pattern(source, prompt)
    except (regex.error, RecursionError) as error:
        raise Invalid(f"is no Python regular expression: {error}") from None


def literal(text: str) -> str:
    return "".join(r"\n" if char == "\n" else regex.escape(char) for char in text)


def line_start(prompt: str | None, padding: str = "") -> str:
    """All that may stand before the first character of a line."""
    filler = f"[{_NOISE}{padding}]{{0,200}}"
    prompt = (prompt or "").strip()
    prompts = rf"(?:{literal(prompt)}[ \t]{{0,200}}){{0,8}}" if prompt else ""
    return rf"[\r\n]{filler}{prompts}"


def whole_line(text: str, prompt: str | None) -> str:
    # The text comes first, as that is what makes the search fast.
    body, start = literal(text), line_start(prompt, r" \t")
    return rf"{body}(?<={start}{body})[ \t]{{0,200}}$"


def any_line(prompt: str | None) -> str:
    """A line that has ended, and is more than the prompt and noise."""
    line = rf"[^\s{_NOISE}].*(?=[\r\n])"
    if prompt := (prompt or "").strip():
        start = line_start(prompt, r" \t")
        return rf"(?<={start})(?!{literal(prompt)}){line}"
    return line


def _tokens(source: str) -> Iterator[tuple[str, str]]:
    verbose = compile_pattern(source).flags & regex.VERBOSE
    dot_all = re.search(r"\(\?[aimux]*s[aimux]*[-:)]", source)
    at, started, groups = 0, False, list[str]()
    while token := _TOKEN.match(source, at):
        kind, text, at = str(token.lastgroup), token[0], token.end()
        if verbose and text == "#":
            at = source.find("\n", at) + 1 or len(source)
        if kind == "comment" or (verbose and (text.isspace() or text == "#")):
            continue
        if kind == "flags" and not started:
            continue
        started = True
        if kind in ("foreign", "flags") or (kind == "ahead" and "behind" in groups):
            raise Invalid(f"cannot use {text} at position {token.start()} on a stream")
        if kind in ("group", "ahead", "behind"):
            groups.append(kind)
        elif kind == "close" and groups:
            groups.pop()
        if text in (r"\n", "\n"):
            yield from (("group", "(?:"), ("atom", r"\r"), ("plain", "?"))
            yield from (("atom", r"\n"), ("close", ")"))
        elif text == "." and not dot_all:
            yield "atom", r"[^\r\n]"
        else:
            yield ("atom", regex.escape(text)) if kind == "literal" else (kind, text)
