"""The `qtag` entry point. Each command file imports its dependencies lazily, so `--help` is instant."""

import sys
from collections.abc import Sequence

from qtag.jobs import (
    compare,
    demo,
    erase,
    evaluate,
    graph,
    ingest,
    models,
    prepare,
    promote,
    report,
    rollback,
    run,
    serve,
    suggest,
    synth,
    tag,
    train,
    tune,
    upkeep,
)
from qtag.jobs.console.command import run_command_line

COMMANDS = [
    module.COMMAND
    for module in (
        demo,
        run,
        ingest,
        prepare,
        train,
        evaluate,
        promote,
        rollback,
        models,
        tag,
        suggest,
        graph,
        compare,
        tune,
        report,
        serve,
        upkeep,
        erase,
        synth,
    )
]


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command_line(COMMANDS, arguments)


if __name__ == "__main__":
    sys.exit(main())
