"""Options and output that several commands share."""

import sys
from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

ModelOption = Annotated[str, typer.Option("--model", "-m", help="A model file, or the name of a shipped model.")]
SiteOption = Annotated[Path | None, typer.Option("--site", help="A GeoJSON or ED-269 file of protected zones.")]
FeedOption = Annotated[
    list[str] | None,
    typer.Option("--feed", metavar="NAME=TOPIC", help="Read a shipped feed on a topic filter; may be repeated."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]


class DateOrder(StrEnum):
    DAY_FIRST = "dmy"
    MONTH_FIRST = "mdy"


DateOrderOption = Annotated[
    DateOrder | None,
    typer.Option("--date-order", case_sensitive=False, help="How to read 04/06/2025, if the file does not show it."),
]


def is_day_first(date_order: DateOrder | None) -> bool | None:
    """Return whether `date_order` puts the day first, or None if the option is absent."""
    return None if date_order is None else date_order is DateOrder.DAY_FIRST


def print_json(value: object) -> None:
    """Write `value` to standard output as one line of JSON."""
    import orjson

    sys.stdout.buffer.write(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE))
    sys.stdout.flush()


def format_for_terminal(value: object) -> str:
    """Format `value` as text with control characters escaped. Floats get four decimals, and None is empty."""
    if isinstance(value, float):
        return f"{value:.4f}"
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in ("" if value is None else str(value)))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    """Print a table to standard output, with control characters escaped in every cell."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(
        box=box.SIMPLE_HEAD, title=title and Text(format_for_terminal(title)), title_justify="left", show_edge=False
    )
    for name in header:
        table.add_column(Text(format_for_terminal(name)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(format_for_terminal(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)
