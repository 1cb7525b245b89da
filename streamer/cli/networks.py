"""Commands that import and export Bayesian networks in other tools' formats."""

from pathlib import Path
from typing import Annotated

import typer

from streamer.cli.options import JsonOption, ModelOption, format_for_terminal, print_json
from streamer.errors import InputError

commands = typer.Typer()

ForceOption = Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")]


@commands.command("import", rich_help_panel="Building a model")
def import_network(
    file: Annotated[Path, typer.Argument(help="A BIF, XMLBIF, XDSL or NET file, gzipped or not.", show_default=False)],
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    output: Annotated[
        list[str] | None, typer.Option(help="A node to publish; repeat for more. All by default.")
    ] = None,
    force: ForceOption = False,
    json: JsonOption = False,
) -> None:
    """Make a model of another tool's Bayesian network. Readings can observe any of its nodes."""
    from streamer.model_io.editor import save_model
    from streamer.model_io.network_conversion import format_network_as_model, read_network

    _check_overwrite(out, force)
    network = read_network(file)
    save_model(out, format_network_as_model(network, out.stem, output or ()))
    _print_summary(out, list(network), json)


@commands.command("export", rich_help_panel="Building a model")
def export_network(
    model: ModelOption,
    out: Annotated[Path, typer.Option(help="The XMLBIF file to write.")],
    stage: Annotated[str | None, typer.Option(help="The stage whose tables to write; the first by default.")] = None,
    force: ForceOption = False,
    json: JsonOption = False,
) -> None:
    """Write a model's Bayesian network as XMLBIF, with every weighted table expanded."""
    from streamer.model.model import load_model
    from streamer.model_io.editor import replace_file
    from streamer.model_io.network_conversion import extract_network, format_xmlbif

    if out.suffix.lower() in (".bif", ".net", ".xdsl"):
        raise InputError(f"{out}: export writes XMLBIF, which other tools expect in a file named .xml or .bifxml")
    _check_overwrite(out, force)
    loaded_model = load_model(model)
    network = extract_network(loaded_model, stage)
    replace_file(out, format_xmlbif(network, loaded_model.name))
    _print_summary(out, list(network), json)


def _check_overwrite(out: Path, force: bool) -> None:
    if out.is_file() and out.stat().st_size and not force:
        raise InputError(f"{out} exists; give another name, or --force to replace it")


def _print_summary(out: Path, nodes: list[str], json: bool) -> None:
    if json:
        print_json({"out": str(out), "nodes": nodes})
    else:
        typer.echo(format_for_terminal(f"Wrote {out}: {len(nodes)} nodes"))
