"""`hilgate jsonl`: a request on each line of input, and its result on a line of output."""

import json
import sys

from hilgate_sdk import Bench, Command, Frontend, Misuse, Result
from hilgate_sdk.text import json_ready


def answer(bench: Bench, line: bytes) -> Result:
    try:
        request = json.loads(line)
    except (ValueError, RecursionError):
        request = None
    if not (isinstance(request, dict) and isinstance(name := request.pop("tool", None), str)):
        hint = 'Send the tool beside its arguments: {"tool": "reset_target", "mode": "run"}.'
        return Misuse("invalid_usage", "This line is no request.", [hint]).result()
    # Bench.call also runs what is for the operator alone, such as granting a permission.
    if name not in bench.operations or not bench.operations[name].tool:
        return Misuse("unknown_tool", f"There is no tool '{name}'.", ["Correct it."]).result()
    return bench.call(name, request)


def serve(bench: Bench, _arguments: object) -> int:
    exit_code = 0
    for line in filter(bytes.strip, sys.stdin.buffer):
        result = answer(bench, line)
        print(json.dumps(json_ready(result)), flush=True)
        exit_code = exit_code or result.exit_code
    return exit_code


FRONTEND = Frontend(
    Command("jsonl", "hilgate jsonl"), "Call tools with lines of JSON on standard input.", serve
)
