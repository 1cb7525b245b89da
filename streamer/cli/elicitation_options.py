"""Options that the model-building commands share, and their parsers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from streamer.cli.console import print_diagnostics
from streamer.errors import InputError, format_value

if TYPE_CHECKING:
    from streamer.model_io.editor import ModelEditor
    from streamer.readers.tabular.table import Table

TableArgument = Annotated[Path, typer.Argument(help="A CSV, TSV, xlsx or JSON Lines file.", show_default=False)]
IntoOption = Annotated[Path | None, typer.Option(help="The model file to write the result into; its comments stay.")]
IgnoreOption = Annotated[list[str] | None, typer.Option(help="Columns to exclude, comma-separated.")]
EntropyOption = Annotated[
    Literal["classic", "improved"],
    typer.Option(help="Entropy weights by Eq 20 on raw scores, or by Eq 21 on z-scores."),
]
CutsOption = Annotated[
    str | None, typer.Option(help="The thresholds between grades, such as 90,80; by default the model's.")
]


@contextmanager
def open_model_editor(path: Path | None, allow_create: bool = True) -> Iterator["ModelEditor | None"]:
    """Yield an editor for the `--into` model, or None if `path` is None. Save it if the block raises no error."""
    if path is None:
        yield None
        return
    from streamer.model_io.editor import edit_model

    if not allow_create and not path.exists():
        raise InputError(f"{path}: there is no such model file; start one with: streamer priors --into")
    with edit_model(path) as editor:
        yield editor
    print_diagnostics(f"Wrote {path}")


def split_comma_lists(options: Sequence[str] | None) -> list[str]:
    """Split each comma-separated option value, and return all non-empty items."""
    return [name.strip() for option in options or () for name in option.split(",") if name.strip()]


def parse_cuts(text: str | None) -> list[float]:
    """Parse the comma-separated numbers of `--cuts`."""
    return [_parse_number(cut, "--cuts") for cut in split_comma_lists([text or ""])]


def parse_edges(table: "Table", option: str, edges: Sequence[str] | None) -> list[tuple[str, str]]:
    """Parse PARENT:CHILD values into pairs of column names of `table`."""
    pairs = (_split_pair(edge, ":", option, "PARENT:CHILD") for edge in edges or ())
    return [(table.require_column(parent), table.require_column(child)) for parent, child in pairs]


def parse_expert_weights(entries: Sequence[str] | None, experts: Iterable[str]) -> dict[str, float]:
    """Parse EXPERT=W values into a weight per expert. Each name must be in `experts`."""
    from streamer.learning.column_roles import resolve_name

    known_experts = dict.fromkeys(filter(None, experts))
    pairs = (_split_pair(entry, "=", "--weight", "Ada=2") for entry in entries or ())
    return {
        resolve_name(expert, known_experts, "expert", "--weight"): _parse_number(weight, "--weight")
        for expert, weight in pairs
    }


def _split_pair(text: str, separator: str, option: str, example: str) -> tuple[str, str]:
    left, _, right = (part.strip() for part in text.rpartition(separator))
    if not left or not right:
        raise InputError(f"{option}: cannot read {format_value(text)}; write it as {example}")
    return left, right


def _parse_number(text: str, option: str) -> float:
    from streamer.readers.tabular.cell_parsing import is_number, to_number

    if not is_number(text):
        raise InputError(f"{option}: {format_value(text)} is not a number")
    return to_number(text)
