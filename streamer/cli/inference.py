"""Commands that validate or query a model without tracks: check, schema, infer and explain."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamer.cli.options import JsonOption, ModelOption, SiteOption, format_for_terminal, print_json, print_table
from streamer.errors import InputError

if TYPE_CHECKING:
    from streamer.model.result import Result

commands = typer.Typer()

EvidenceOption = Annotated[
    str, typer.Option("--evidence", "-e", help="""JSON such as '{"range": 1200, "warning": "N"}', or @FILE.""")
]
StageOption = Annotated[str | None, typer.Option(help="The mission stage; the model's first by default.")]


def _parse_evidence(text: str) -> dict[str, Any]:
    from pathlib import Path

    import orjson

    try:
        evidence = orjson.loads(Path(text[1:]).read_text("utf-8-sig", "replace") if text.startswith("@") else text)
    except orjson.JSONDecodeError as error:
        raise InputError(f"""--evidence: not JSON ({error}); write it as '{{"name": value}}'""") from None
    if not isinstance(evidence, dict):
        raise InputError("""--evidence: expected an object such as '{"name": value}'""")
    return evidence


@commands.command()
def check(model: ModelOption = "uav", site: SiteOption = None, json: JsonOption = False) -> None:
    """List every error of a model, with its line, and of a site, with its feature."""
    from streamer.cli.views.sites import describe_site, print_site
    from streamer.model.model import load_model
    from streamer.readers.mapping.source import InputSchema
    from streamer.readers.mapping.topic_mapper import compile_sources
    from streamer.site.binding import validate_site_support
    from streamer.site.loader import load_site

    errors: list[str] = []
    try:
        loaded_model = load_model(model)
        compile_sources(InputSchema.from_model(loaded_model))
        if site:
            validate_site_support(loaded_model, f"--site {site}")
    except InputError as error:
        errors += str(error).splitlines()
    try:
        loaded_site = load_site(site) if site else None
    except InputError as error:
        errors += str(error).splitlines()
    if errors:
        if json:
            print_json({"ok": False, "faults": errors, "warnings": []})
        raise InputError("\n".join(errors))
    warnings = [*loaded_model.warnings, *(loaded_site.warnings if loaded_site else ())]
    if json:
        result = {"ok": True, "faults": [], "warnings": warnings, "fingerprint": loaded_model.fingerprint}
        print_json(result | ({"site": describe_site(loaded_site)} if loaded_site else {}))
        return
    for warning in warnings:
        print(format_for_terminal(f"warning: {warning}"))
    if loaded_site:
        print_site(loaded_site, str(site))
    print(
        format_for_terminal(
            f"{model}: no errors; {len(loaded_model.spec.inputs)} inputs, {len(loaded_model.states)} nodes, "
            f"{len(loaded_model.stages)} stages; outputs {', '.join(loaded_model.outputs)}; "
            f"fingerprint {loaded_model.fingerprint}"
        )
    )


@commands.command()
def schema() -> None:
    """Print the JSON Schema of model files, for an editor."""
    from streamer.model.loader.validation import build_json_schema

    print_json(build_json_schema())


@commands.command()
def infer(
    model: ModelOption = "uav", evidence: EvidenceOption = "{}", stage: StageOption = None, json: JsonOption = False
) -> None:
    """Compute every node for one case."""
    from streamer.model.model import load_model

    loaded_model = load_model(model)
    results = loaded_model.infer(_parse_evidence(evidence), stage)
    results.require_possible()
    if json:
        print_json({name: result.to_dict() for name, result in results.items()})
        return
    if isinstance(results[loaded_model.outputs[0]].state, list):
        raise InputError("--evidence: it holds lists, which give many cases; add --json to get them as columns")
    names = [*loaded_model.outputs, *(name for name in reversed(list(results)) if name not in loaded_model.outputs)]
    print_table(
        ("node", "verdict", "probability", "doubt"), ([name, *_format_result_cells(results[name])] for name in names)
    )


@commands.command()
def explain(
    model: ModelOption = "uav",
    evidence: EvidenceOption = "{}",
    stage: StageOption = None,
    node: Annotated[list[str] | None, typer.Option(help="A node to explain in place of the outputs.")] = None,
    json: JsonOption = False,
) -> None:
    """Explain the verdict, what would change it, and what to measure next."""
    from streamer.model.explain import explanation
    from streamer.model.model import load_model

    loaded_model, case = load_model(model), _parse_evidence(evidence)
    loaded_model.infer(case, stage).require_possible()
    explanations = explanation.explain(loaded_model, case, stage, nodes=node)
    if json:
        print_json(explanations)
        return
    for node_explanation in explanations.values():
        print(*map(format_for_terminal, node_explanation.text), sep="\n", end="\n\n")
        if node_explanation.effects:
            header = (
                "input",
                "reading",
                "effect on the level" if node_explanation.level else f"effect on P({node_explanation.leading})",
            )
            readings = (
                explanation.format_reading(loaded_model, effect.input, effect.value)
                for effect in node_explanation.effects
            )
            effect_sizes = (f"{effect.levels or effect.effect:+.3f}" for effect in node_explanation.effects)
            print_table(
                header, zip((effect.input for effect in node_explanation.effects), readings, effect_sizes, strict=True)
            )
            print()


def _format_result_cells(result: "Result") -> list[str]:
    probabilities = ", ".join(f"{state} {p:.3f}" for state, p in zip(result.states, result.probability, strict=True))
    uncertainty = f"ignorance {result.ignorance:.2f}" if result.is_evidential else f"coverage {result.coverage:.2f}"
    if result.conflict >= 0.005:
        uncertainty += f", conflict {result.conflict:.2f}"
    return [result.state or "unknown", probabilities, uncertainty]
