"""The grammar of the command line. Parsing runs nothing: it says what is asked."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import click
from click.shell_completion import CompletionItem, get_completion_class

from hilgate_cli.parameters import Parameters
from hilgate_sdk import Bench, Command, Frontend, Misuse, Operation, Result, __version__, suggest

PROGRAM = "hilgate"
COMPLETE_VARIABLE = "_HILGATE_COMPLETE"
ABOUT = """Flash a board, talk to it and judge what it did.

Start with `demo`, which needs no hardware, or with `init` and `doctor` in the firmware's folder.
Then `flash` an image, or `run` a plan. `help COMMAND` gives an example of each.

With no command, hilgate opens a session: a prompt on a terminal or, with --json, one command for
each line of input."""
EXIT_CODES = "Exit codes: 0 as expected, 1 could not be done, 2 wrong usage, 3 expectation unmet."
CALL = Command("call", """hilgate call reset_target '{"mode": "halt"}'""")
COMPLETION = Command("completion", "hilgate completion bash")


@attrs.define
class Request:
    """Filled in as parsing goes on, so that even an early failure is reported in the right form."""

    command: str | None = None
    target: Operation | Frontend | Result | None = None  # a result is its own answer, as help is
    arguments: Mapping[str, Any] = attrs.Factory(dict)
    json: bool = False
    timeout_s: float | None = None
    wait_s: float | None = None
    stop_on_error: bool = False


@attrs.frozen
class Listing:
    """A command as far as the overview needs it; the rest is built when it is used."""

    command: Command
    description: str
    build: Callable[[Leaf], None]


class Answered(Exception):
    """Ends parsing, once the request holds its answer."""


def _answer(context: click.Context, summary: str, document: str) -> None:
    context.obj.target = Result(summary, document=document)
    raise Answered


def _show_help(context: click.Context, _option: object, asked: bool) -> None:
    if asked and not context.resilient_parsing:
        _answer(context, f"How to use {context.command_path}.", context.get_help())


def _show_version(context: click.Context, _option: object, asked: bool) -> None:
    if asked and not context.resilient_parsing:
        _answer(context, f"{PROGRAM} {__version__}", __version__)


def _note(context: click.Context, option: click.Parameter, value: Any) -> None:
    if isinstance(value, float) and not 0 <= value < math.inf:
        raise click.BadParameter("it must be a number of seconds, 0 or more.")
    if value is not None and value is not False and context.obj:
        setattr(context.obj, str(option.name), value)


def _flag(*names: str, help: str, callback: Callable[..., None] = _note) -> click.Option:
    return click.Option(
        names, is_flag=True, is_eager=True, expose_value=False, callback=callback, help=help
    )


def _seconds(name: str, help: str) -> click.Option:
    return click.Option(
        [name], type=float, metavar="N", expose_value=False, callback=_note, help=help
    )


HELP = _flag("-h", "--help", help="Show this text.", callback=_show_help)
WAIT = _seconds("--wait-s", "Queue this long for a device that another process holds.")
SHARED = [
    _flag("--json", help="Print one JSON object, whatever happens."),
    _seconds("--timeout-s", "Give up after this long."),
    WAIT,
    HELP,
]


class Leaf(click.Command):
    def __init__(self, name: str, listing: Listing) -> None:
        super().__init__(name, help=listing.description, add_help_option=False)
        self.declared = listing.command
        self.positional_help: Sequence[tuple[str, str]] = ()
        self.shared = SHARED
        listing.build(self)
        taken = {spelling for parameter in self.params for spelling in parameter.opts}
        self.params += [option for option in self.shared if taken.isdisjoint(option.opts)]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if self.positional_help:
            with formatter.section("Arguments"):
                formatter.write_dl(self.positional_help)
        super().format_options(ctx, formatter)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if self.declared.aliases:
            with formatter.section("Spellings"):
                formatter.write_text(", ".join((self.declared.name, *self.declared.aliases)))
        with formatter.section("Example"):
            formatter.write(f"  {self.declared.example}\n")


class Menu(click.Group):
    """The commands whose names start with `prefix`."""

    def __init__(self, grammar: Grammar, prefix: str = "") -> None:
        super().__init__(
            prefix.strip() or PROGRAM,
            params=list(SHARED),
            add_help_option=False,
            invoke_without_command=True,
            callback=self._need_a_command if prefix else None,
            no_args_is_help=False,
        )
        self._grammar, self._prefix = grammar, prefix

    def _listings(self) -> dict[str, Listing]:
        listings = self._grammar.listings.items()
        return {n[len(self._prefix) :]: v for n, v in listings if n.startswith(self._prefix)}

    def _need_a_command(self) -> None:
        if not click.get_current_context().invoked_subcommand:
            raise click.UsageError(f"Missing command: one of {', '.join(self._listings())}.")

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self._grammar.command(self._prefix + cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] == "help" and not ctx.resilient_parsing:
            if len(args) == 1 or args[1].startswith("-"):
                _show_help(ctx, None, True)
            args = [*args[1:], "--help"]
        for length in (2, 1):
            if command := self.get_command(ctx, name := " ".join(args[:length])):
                if ctx.obj:
                    ctx.obj.command = self._prefix + name
                return name, command, args[length:]
        if ctx.resilient_parsing:
            return None, None, args[1:]
        ctx.obj.command = name = self._prefix + args[0]
        summary = f"There is no command '{name}'; {suggest(args[0], self._listings())}"
        causes = [
            f"The plugin {plugin.name} does not load ({plugin.problem}): reinstall it."
            for plugin in self._grammar.bench.plugins.installed
            if plugin.problem
        ]
        raise Misuse("unknown_command", summary, [*causes, f"See `{PROGRAM} --help`."])

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = [
            (name, _first_sentence(listing.description))
            for name, listing in sorted(self._listings().items())
            if self._prefix + name == listing.command.name
        ]
        with formatter.section("Commands"):
            formatter.write_dl(rows)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        words = {
            name.split()[0]: _first_sentence(listing.description)
            for name, listing in sorted(self._listings().items())
            if name.startswith(incomplete)
        }
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [*(CompletionItem(word, help=text) for word, text in words.items()), *options]


def _first_sentence(description: str) -> str:
    return " ".join(description.split()).split(". ")[0].removesuffix(".") + "."


class Grammar:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self._built: dict[str, click.Command] = {}
        self.root = Menu(self)
        self.root.help, self.root.epilog = ABOUT, EXIT_CODES
        self.root.context_settings = {"terminal_width": 100, "max_content_width": 100}
        self.root.params[-1:-1] = [
            _flag("--stop-on-error", help="End a session at its first failure."),
            _flag("--version", help="Show the version.", callback=_show_version),
        ]

    def parse(self, words: Sequence[str], request: Request) -> None:
        """Fill in `request`. With no command its target stays None. Raises `Misuse`."""
        try:
            if words and not words[0].startswith("-"):
                self._parse_command(list(words), request)
            else:
                with self.root.make_context(PROGRAM, list(words), obj=request) as context:
                    self.root.invoke(context)
        except Answered:
            return
        except click.UsageError as error:
            spelling = " ".join(filter(None, (PROGRAM, request.command)))
            causes = [f"See `{spelling} --help`; nothing was done."]
            if listing := self.listings.get(request.command or ""):
                causes.append(f"For example: {listing.command.example}")
            raise Misuse("invalid_usage", error.format_message(), causes) from None

    def _parse_command(self, words: list[str], request: Request) -> None:
        """With no option before the command, half of click's work on a session's line is saved."""
        settings = self.root.context_settings
        with click.Context(self.root, info_name=PROGRAM, obj=request, **settings) as outer:
            name, command, rest = self.root.resolve_command(outer, words)
            assert command is not None
            with command.make_context(name, rest, parent=outer) as context:
                command.invoke(context)

    @functools.cached_property
    def listings(self) -> dict[str, Listing]:
        """By every spelling."""
        declared: list[Operation | Frontend] = [
            *self.bench.operations.values(),
            *self.bench.plugins.frontends(),
        ]
        listings = [
            Listing(CALL, "Call a tool by name, with its arguments as JSON.", self._build_call),
            Listing(COMPLETION, "Print the completion script for a shell.", self._build_completion),
            *(
                Listing(each.command, each.description, functools.partial(self._build, each))
                for each in declared
                if each.command
            ),
        ]
        return {
            name: listing
            for listing in reversed(listings)  # the first to claim a name keeps it
            for name in (listing.command.name, *listing.command.aliases)
        }

    def command(self, name: str) -> click.Command | None:
        if name not in self._built:
            if name in self.listings:
                self._built[name] = Leaf(name, self.listings[name])
            elif any(other.startswith(f"{name} ") for other in self.listings):
                self._built[name] = Menu(self, f"{name} ")
        return self._built.get(name)

    def _build(self, target: Operation | Frontend, leaf: Leaf) -> None:
        uses = target.uses if isinstance(target, Operation) else None
        parameters = Parameters(self.bench, target.arguments, leaf.declared, uses)

        def ask(**parsed: Any) -> None:
            request = click.get_current_context().obj
            request.target, request.arguments = target, parameters.arguments(parsed)

        leaf.params, leaf.callback = parameters.declared, ask
        leaf.positional_help = parameters.positional_help
        if isinstance(target, Frontend):
            leaf.shared = [option for option in SHARED if option is not WAIT]

    def _build_call(self, leaf: Leaf) -> None:
        # What only an operator may do has its own command, which a host can allow or deny by name.
        # A plan's own steps are left out too: only its end judges what they watch for.
        tools = {name: op for name, op in self.bench.operations.items() if op.tool}

        def ask(tool: str, text: str | None) -> None:
            if tool not in tools:
                summary = f"There is no tool '{tool}'; {suggest(tool, tools)}"
                raise Misuse("unknown_tool", summary, ["Correct the name."])
            request = click.get_current_context().obj
            request.target, request.arguments = tools[tool], _json_object(text or "{}")

        def complete(_context: object, _parameter: object, begun: str) -> list[str]:
            return sorted(name for name in tools if name.startswith(begun))

        leaf.callback = ask
        leaf.params = [
            click.Argument(["tool"], shell_complete=complete),
            click.Argument(["text"], required=False, metavar="[JSON]"),
        ]

    def _build_completion(self, leaf: Leaf) -> None:
        def ask(shell: str) -> None:
            writer = get_completion_class(shell)
            assert writer is not None
            script = writer(self.root, {}, PROGRAM, COMPLETE_VARIABLE).source()
            _answer(click.get_current_context(), f"The completion script for {shell}.", script)

        shells = list(filter(get_completion_class, ("bash", "zsh", "fish", "powershell")))
        leaf.params, leaf.callback = [click.Argument(["shell"], type=click.Choice(shells))], ask


def _json_object(text: str) -> dict[str, Any]:
    def each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise ValueError("a key is given twice")
        return found

    try:
        arguments = json.loads(text, object_pairs_hook=each_key_once)
    except (ValueError, RecursionError) as error:
        raise click.UsageError(f"The arguments are not valid JSON: {error}.") from None
    if not isinstance(arguments, dict):
        raise click.UsageError("The arguments must be a JSON object.")
    return arguments
