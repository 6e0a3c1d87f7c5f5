"""`hilgate demo`: the whole loop on the simulated board, with nothing to set up."""

from hilgate_sdk import Call, Command, NoArguments, Result, operation


@operation(tool=False, command=Command("demo", "hilgate demo"))
def demo(call: Call, _arguments: NoArguments) -> Result:
    """See a test pass, and then fail, on a simulated board. Needs no hardware and no config."""
    from hilgate_demo.running import run_demo

    return run_demo(call)


OPERATIONS = [demo]
