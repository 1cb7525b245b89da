"""The entry point. It installs the signal handlers before it imports the commands."""

import sys

from streamer.process_signals import install_startup_handlers


def run_command() -> None:
    install_startup_handlers(sys.argv[1:])
    from streamer.cli.main import main

    main()


if __name__ == "__main__":
    run_command()
