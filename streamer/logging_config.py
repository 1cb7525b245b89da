"""Configures structured logging to standard error."""

import logging
import sys
from typing import Literal

import structlog

LogLevel = Literal["debug", "info", "warning", "error"]
LogFormat = Literal["auto", "json", "text"]


def configure(level: LogLevel = "info", log_format: LogFormat = "auto") -> None:
    """Log JSON lines or text; "auto" selects text on a terminal. Both formats escape untrusted strings."""
    is_terminal = sys.stderr.isatty()
    renderer: structlog.typing.Processor = structlog.processors.JSONRenderer()
    if log_format == "text" or (log_format == "auto" and is_terminal):
        renderer = structlog.dev.ConsoleRenderer(
            colors=is_terminal, repr_native_str=True, exception_formatter=structlog.dev.plain_traceback
        )
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            structlog.processors.format_exc_info,
            renderer,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level.upper()]),
        logger_factory=lambda *_: structlog.PrintLogger(sys.stderr),
    )
