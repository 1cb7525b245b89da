"""Commands that build a model from data and expert judgements."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from streamer.cli.console import print_diagnostics
from streamer.cli.elicitation_options import (
    CutsOption,
    EntropyOption,
    IgnoreOption,
    IntoOption,
    TableArgument,
    open_model_editor,
    parse_cuts,
    parse_edges,
    parse_expert_weights,
    split_comma_lists,
)
from streamer.cli.options import JsonOption
from streamer.cli.views.elicitation import print_priors, print_reducts, print_structure, print_votes, print_weights
from streamer.errors import InputError

commands = typer.Typer()
building_command = commands.command(rich_help_panel="Building a model")


@building_command
def structure(
    table: TableArgument,
    layer: Annotated[
        list[str] | None, typer.Option(help="A layer's columns, with commas; repeat, causes first.")
    ] = None,
    require: Annotated[list[str] | None, typer.Option(metavar="PARENT:CHILD", help="An edge to keep.")] = None,
    forbid: Annotated[list[str] | None, typer.Option(metavar="PARENT:CHILD", help="An edge to rule out.")] = None,
    categorical: Annotated[list[str] | None, typer.Option(help="Columns whose numbers are codes, with commas.")] = None,
    alpha: Annotated[float, typer.Option(min=0, max=1, help="An edge's minimum fraction of a node's best MIC.")] = 0.7,
    delta: Annotated[float, typer.Option(min=0, max=1, help="The penalty on indirect links.")] = 0.1,
    gamma: Annotated[float | None, typer.Option(help="A fixed isolation threshold, in place of shuffling.")] = None,
    rule: Annotated[Literal["layered", "paper"], typer.Option(help="Which pairs compete for an edge.")] = "layered",
    rows: Annotated[int, typer.Option(min=10, max=50_000, help="The maximum row count, as a seeded sample.")] = 2000,
    into: IntoOption = None,
    json: JsonOption = False,
) -> None:
    """Find a network's edges in data, by the maximal information coefficient."""
    from streamer.learning.column_roles import read_variables, resolve_column_options
    from streamer.learning.elicitation.model_updates import write_structure
    from streamer.learning.structure import learn_structure
    from streamer.readers.tabular.table_reader import read_table

    data = read_table(table)
    layers = [resolve_column_options(data, [names]) for names in layer or ()]
    layer_columns = [name for names in layers for name in names]
    columns = read_variables(data, layer_columns, resolve_column_options(data, categorical or ()), print_diagnostics)
    learned_structure = learn_structure(
        columns,
        layers,
        required=parse_edges(data, "--require", require),
        forbidden=parse_edges(data, "--forbid", forbid),
        alpha=alpha,
        delta=delta,
        gamma=gamma,
        rule=rule,
        rows=rows,
    )
    with open_model_editor(into) as editor:
        if editor:
            write_structure(editor, learned_structure, columns)
    print_structure(learned_structure, len(data), json)


@building_command
def votes(
    table: TableArgument,
    node: Annotated[str, typer.Option(help="The node that the experts voted on.")],
    parents: Annotated[list[str] | None, typer.Option(help="The parents' columns, with commas.")] = None,
    states: Annotated[list[str] | None, typer.Option(help="The node's states, with commas.")] = None,
    weight: Annotated[
        list[str] | None, typer.Option(metavar="EXPERT=W", help="An expert's weight; 1 by default.")
    ] = None,
    into: IntoOption = None,
    json: JsonOption = False,
) -> None:
    """Turn experts' votes into a conditional belief table."""
    from streamer.learning.elicitation.model_updates import write_votes
    from streamer.learning.elicitation.vote_tables import read_votes
    from streamer.learning.votes import belief_table
    from streamer.readers.tabular.table_reader import read_table

    with open_model_editor(into) as editor:
        known_states = {node: split_comma_lists(states)} if states else {}
        known_states |= (
            {name: list(node_states) for name, node_states in editor.model.states.items()}
            if editor and editor.model
            else {}
        )
        ballots = read_votes(read_table(table), node, parents or (), known_states)
        weights = parse_expert_weights(weight, (vote.expert for vote in ballots.votes))
        rows = belief_table(ballots.votes, ballots.states[ballots.node], weights)
        if editor:
            write_votes(editor, ballots, rows)
    print_votes(ballots, rows, json)


@building_command
def priors(
    table: TableArgument,
    node: Annotated[str | None, typer.Option(help="The root that was scored, if no column 'indicator' says.")] = None,
    cuts: CutsOption = None,
    states: Annotated[list[str] | None, typer.Option(help="The grades' names, in the order of the cuts.")] = None,
    entropy: EntropyOption = "classic",
    ignore: IgnoreOption = None,
    into: IntoOption = None,
    json: JsonOption = False,
) -> None:
    """Turn experts' scores into the priors of roots, by membership weighting."""
    from streamer.learning.elicitation.model_updates import write_priors
    from streamer.learning.elicitation.score_tables import UNNAMED_ROOT, read_task_scores
    from streamer.learning.priors import compute_root_priors
    from streamer.readers.tabular.table_reader import read_table

    roots = read_task_scores(read_table(table), node, ignore or (), entropy == "improved", print_diagnostics)
    if into and node is None and list(roots) == [UNNAMED_ROOT]:
        raise InputError(f"{table}: no column 'indicator' says whose scores these are; name the root with --node")
    with open_model_editor(into) as editor:
        priors_by_root = compute_root_priors(
            roots, parse_cuts(cuts), split_comma_lists(states), entropy, editor.model if editor else None
        )
        if editor:
            write_priors(editor, priors_by_root)
    print_priors(priors_by_root, json)


@building_command
def weights(
    judgements: Annotated[
        Path | None, typer.Option(help="A matrix of pairwise judgements, for subjective weights.")
    ] = None,
    scores: Annotated[
        Path | None, typer.Option(help="A column of scores per indicator, for objective weights.")
    ] = None,
    given: Annotated[
        Path | None, typer.Option(help="Precomputed weights, in columns 'subjective' and 'objective'.")
    ] = None,
    entropy: EntropyOption = "classic",
    shift: Annotated[float | None, typer.Option(help="What the improved form adds to z-scores; 3 if enough.")] = None,
    combine: Annotated[Literal["classic", "paper"], typer.Option(help="The linear system, or Eq 26.")] = "classic",
    ignore: IgnoreOption = None,
    node: Annotated[str | None, typer.Option(help="The node that weighs these indicators; it may be new.")] = None,
    stage: Annotated[str | None, typer.Option(help="Write the weights for this stage only.")] = None,
    into: IntoOption = None,
    json: JsonOption = False,
) -> None:
    """Weigh indicators by experts' judgements, by the entropy of scores, or by both."""
    from streamer.learning.elicitation.model_updates import write_weights
    from streamer.learning.elicitation.weight_tables import compute_indicator_weights
    from streamer.readers.tabular.table_reader import read_table

    if node and stage:
        raise InputError("a stage's weights apply to every node; give --node or --stage, not both")
    tables = [read_table(path) if path else None for path in (judgements, scores, given)]
    weighting = compute_indicator_weights(
        *tables, ignore=ignore or (), entropy=entropy, shift=shift, combine=combine, report=print_diagnostics
    )
    with open_model_editor(into, allow_create=False) as editor:
        if editor:
            write_weights(editor, weighting.columns["weights"], node, stage)
    print_weights(weighting, json)


@building_command
def reduce(
    table: TableArgument,
    decision: Annotated[str, typer.Option(help="The column that the attributes must decide.")],
    by: Annotated[str | None, typer.Option(help="A column of stages; each is reduced separately.")] = None,
    stage: Annotated[str | None, typer.Option(help="The stage that the whole table is about.")] = None,
    cuts: CutsOption = None,
    ignore: IgnoreOption = None,
    into: IntoOption = None,
    json: JsonOption = False,
) -> None:
    """Find the indicators that a decision needs, by rough-set reduction (IHORAFA)."""
    from streamer.learning.elicitation.decision_tables import reduce_table
    from streamer.learning.elicitation.model_updates import write_indicators
    from streamer.learning.priors import get_model_cuts
    from streamer.readers.tabular.table_reader import read_table

    if (by and stage) or (into and not by and not stage):
        raise InputError("name either the stage (--stage S1) or the column of stages (--by stage)")
    with open_model_editor(into, allow_create=False) as editor:
        reductions = reduce_table(
            read_table(table),
            decision,
            by=by,
            stage=stage or "",
            ignore=ignore or (),
            cuts=parse_cuts(cuts),
            column_cuts=get_model_cuts(editor.model if editor else None),
            report=print_diagnostics,
        )
        if editor:
            write_indicators(editor, reductions)
    print_reducts(reductions.stages, by is not None, json)
