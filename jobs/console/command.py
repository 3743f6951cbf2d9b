"""The `Command` record, and the code that parses, runs and prints one."""

import argparse
import json
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any, NoReturn

from qtag.jobs.console.errors import describe_error
from qtag.jobs.runtime.result import Result
from qtag.jobs.spark.log_file import spark_log
lazy from qtag.jobs.runtime.context import JobContext
lazy from qtag.model.runtime.progress import configure_logging
lazy from qtag.schemas.settings import load_settings

_EXIT_INTERRUPTED = 130
_FLAG_NAME = re.compile(r"(--[a-z][a-z_-]*|-[a-zA-Z])(?==|$)")


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    # Takes the JobContext, and each flag as a keyword. A flag whose `dest` has a dot overrides that setting instead.
    run: Callable[..., Result | None]
    add_arguments: Callable[[argparse.ArgumentParser], None] | None = None
    example: str = ""
    default_store: str = "qtag-store"

    def run_as_script(self) -> NoReturn:
        """Run under `spark-submit jobs/<name>.py`."""
        sys.exit(run_command_line([self], [self.name, *sys.argv[1:]]))


class _SingleMessageParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def build_parser(commands: Sequence[Command]) -> argparse.ArgumentParser:
    parser = _SingleMessageParser(
        prog="qtag", description="Topic tags for Chinese and English questions.", epilog="Start with: qtag demo"
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in commands:
        subparser = subparsers.add_parser(
            command.name,
            help=command.summary,
            description=f"{command.summary[0].upper()}{command.summary[1:]}.",
            epilog=f"Example: qtag {command.name} {command.example}",
            allow_abbrev=False,
        )
        subparser.set_defaults(command=command)
        if command.add_arguments:
            command.add_arguments(subparser)
        add = subparser.add_argument_group("every command").add_argument
        store_help = "a directory, or a URI such as s3://... (default: %(default)s)"
        add("--store", default=command.default_store, metavar="URI", help=store_help)
        add("--config", metavar="FILE.toml", help="settings: see docs/settings.md")
        add("--set", action="append", default=[], metavar="KEY=VALUE", help="one setting; repeats")
        add("--json", action="store_true", help="print one JSON document and nothing else")
    return parser


def _mask_value(argument: str) -> str:
    """Return the name of the flag in `argument`. Its value, like any other argument, may be a secret."""
    return match[0] if (match := _FLAG_NAME.match(argument)) else "***"


def _parse_arguments(commands: Sequence[Command], arguments: Sequence[str]) -> dict[str, Any]:
    """Like `parse_args`, but an error never quotes the value of an unknown flag."""
    parser = build_parser(commands)
    if arguments and not re.fullmatch(r"[a-zA-Z]+|-h|--help", arguments[0]):
        parser.error(f"the first argument must be a command, not {_mask_value(arguments[0])}")
    flags, unknown_arguments = parser.parse_known_args(arguments)
    if unknown_arguments:
        parser.error(f"unrecognized arguments: {' '.join(map(_mask_value, unknown_arguments))}")
    return vars(flags)


def _execute_command(command: Command, flags: dict[str, Any]) -> Result | None:
    configure_logging()
    overrides = {key: value for key, value in flags.items() if "." in key and value is not None}
    settings = load_settings(flags.pop("config"), flags.pop("set")).with_overrides(overrides)
    job = JobContext(flags.pop("store"), settings)
    with redirect_stdout(sys.stderr):  # libraries print, and standard output is for the result alone
        return command.run(job, **{key: value for key, value in flags.items() if "." not in key})


def run_command_line(commands: Sequence[Command], arguments: Sequence[str] | None) -> int:
    """Run the command that `arguments` name, print its result or one error message, and return the exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    spark_log.register_embedded_secrets(arguments)
    flags = _parse_arguments(commands, arguments)
    command, as_json = flags.pop("command"), flags.pop("json")
    try:
        result = _execute_command(command, flags)
        if result and as_json:
            print(json.dumps(result.to_json(), ensure_ascii=False, default=str))
        elif result:
            result.print_text()
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except Exception as error:
        if not (failure := describe_error(error)):
            raise
        if failure.message:
            print(f"qtag {command.name}: {failure.message}", file=sys.stderr)
        return failure.exit_status
    return 0
