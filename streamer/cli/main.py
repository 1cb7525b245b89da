"""The `streamer` command."""

import gc
import io
import os
import sys

import typer

from streamer.cli import (
    cluster,
    elicitation,
    evaluation,
    feeds,
    fitting,
    incidents,
    inference,
    networks,
    replay,
    serve,
    simulation,
)
from streamer.errors import InputError
from streamer.process_signals import INTERRUPTED_EXIT_STATUS, install_startup_handlers

app = typer.Typer(
    help="Recognise intent and grade autonomy from live sensor readings. Start with: streamer demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for _module in (
    simulation,
    serve,
    incidents,
    replay,
    evaluation,
    feeds,
    inference,
    fitting,
    elicitation,
    networks,
    cluster,
):
    app.add_typer(_module.commands)


def main() -> None:
    install_startup_handlers(sys.argv[1:])
    # The matrices are small, so additional BLAS threads only busy-wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and batches allocate many objects and few reference cycles, so frequent garbage collection is wasted.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED_EXIT_STATUS)
    except InputError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    finally:
        # Skip the garbage collection at exit, which takes a tenth of a short command's run time.
        gc.freeze()
