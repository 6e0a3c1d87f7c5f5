"""Saying what was expected, what came, and what came nearest."""

from __future__ import annotations

import re
from typing import Any

from hilgate_console.search import Match
from hilgate_console.transcript import UNHEARD, Transcript
from hilgate_console.verdicts import Scan
from hilgate_sdk import Call, Unmet, sessions

SHOWN = 200


def shown(transcript: Transcript, text: str) -> str:
    data = transcript.encode(text)
    if transcript.binary:
        return data.hex(" ")
    return data.decode(transcript.dialect.encoding, "replace")


def as_data(transcript: Transcript, text: str) -> dict[str, str]:
    data, encoding = transcript.encode(text), transcript.dialect.encoding
    return {"hex": data.hex(), "text": data.decode(encoding, "replace"), "encoding": encoding}


def came(transcript: Transcript) -> str:
    return transcript.text[max(0, transcript.origin - transcript.base) :]


def received_tail(transcript: Transcript) -> dict[str, Any]:
    return {"received_tail": as_data(transcript, came(transcript)[-SHOWN:])}


def match_fields(transcript: Transcript, match: Match) -> dict[str, Any]:
    fields: dict[str, Any] = {"matched_text": as_data(transcript, match.text[:SHOWN])}
    return fields if match.value is None else fields | {"captured_value": match.value}


def line_of(transcript: Transcript, match: Match) -> str:
    text, start = transcript.text, match.start - transcript.base
    before = re.split(r"[\r\n]", text[max(0, start - SHOWN // 2) : start])[-1]
    after = re.split(r"[\r\n]", text[start : start + SHOWN].lstrip("\r\n"))[0]
    return shown(transcript, match.text[:SHOWN] if transcript.binary else before + after)


def silence_causes(call: Call, debugger: str | None) -> list[str]:
    return [
        *sessions.silence_causes(call, debugger),
        "The firmware printed it before the port was open, or hangs: reset with the port open.",
        "This is the wrong port, or its wiring is: check the config and the cables.",
    ]


def unmet(call: Call, scan: Scan, error_type: str, seconds: float, debugger: str | None) -> Unmet:
    [search], transcript = scan.searches, scan.transcript
    fields = {"expected": str(search.comparator), **received_tail(transcript)}
    causes = sessions.silence_causes(call, debugger)
    if scan.place.tail == UNHEARD:
        causes.append("The port opened within the first line: open it before the reset.")
    hint = "The firmware prints something else, or later: read the log, then fix it or the step."
    if miss := scan.unfinished:
        told = "was incomplete at the deadline"
        fields["incomplete"] = True
        hint = "More could have followed: end the line, match what follows it, or wait longer."
    elif miss := search.nearest:
        told = "has no number" if miss.value is None else f"has the value {miss.value}"
        fields |= {} if miss.value is None else {"captured_value": miss.value}
    elif miss := search.echoed:
        told = "may be only the echo of what was sent"
        hint = "An echo is no answer. If this port does not echo, say allow_echo: true."
    else:
        told = "came nearest"
    nearest = shown(transcript, miss.text[:SHOWN]) if miss else _nearest_line(scan)
    if nearest:
        fields["nearest_miss"] = nearest
        outcome = f"{nearest!r} {told}"
    else:
        outcome = f"{transcript.received} bytes came" if transcript.received else "nothing came"
    text = came(transcript)
    if not transcript.received:
        causes = silence_causes(call, debugger)
    elif len(re.findall("[\udc80-\udcff]", text)) > len(text) / 4:
        causes.append("Much of it is no text: check baudrate, parity and encoding.")
    else:
        causes.append(hint)
    summary = f"Expected {search.comparator} from {scan.device} within {seconds:g} s: {outcome}."
    return Unmet(error_type, summary, causes, **fields)


def _nearest_line(scan: Scan) -> str | None:
    import difflib

    comparator = scan.searches[0].comparator
    wanted = comparator.equals or comparator.text or re.sub(r"\\.|\W", "", comparator.pattern or "")
    lines = {line.strip()[:SHOWN] for line in re.split(r"[\r\n]+", came(scan.transcript))[-200:]}
    holding = sorted((line for line in lines if wanted and wanted in line), key=len)
    near = holding or difflib.get_close_matches(wanted[:SHOWN], lines - {""}, n=1, cutoff=0.3)
    return shown(scan.transcript, near[0]) if near else None
