"""Compare `model.infer` with pyAgrum, in cases per CPU-second, after checking that their results are equal.

streamer starts from raw readings. pyAgrum gets precomputed evidence vectors, which favours it.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import time
from importlib.resources import files

import numpy as np

from benchmarks.batched_peer import BatchedPeer
from benchmarks.peer import MIN_LIKELIHOOD, Peer, add_node, create_shafer_shenoy_engine, gum
from streamer import load_model
from streamer.cli.options import print_table
from streamer.model.model import parse_model
from streamer.model_io.network_conversion import format_network_as_model, read_network
from support.model_samples import generate_input_columns

BATCH_SIZE, CHECKED_CASE_COUNT = 50_000, 200


def measure_rate(function, cases, seconds=0.5):
    """Return cases per CPU-second, as the best of five rounds, since other load can only slow a round."""
    best = 0.0
    for _ in range(5):
        start, case_count = time.process_time(), 0
        while time.process_time() - start < seconds / 5:
            function()
            case_count += cases
        best = max(best, case_count / (time.process_time() - start))
    return best


def select_first_cases(columns):
    return [{name: column[k].item() for name, column in columns.items()} for k in range(CHECKED_CASE_COUNT)]


def compare_rates(label, run_streamer, run_peer, targets, cases):
    """Assert equal results, and return (`label`, streamer's rate, pyAgrum's rate).

    `run_streamer` returns a batch result or a list of single results; `run_peer`, a list for the first cases.
    """
    results, expected = run_streamer(), run_peer()
    for name in targets:
        actual = [r[name].probability for r in results] if isinstance(results, list) else results[name].probability
        np.testing.assert_allclose(actual[:CHECKED_CASE_COUNT], [case[name] for case in expected], atol=1e-9, rtol=0)
    return label, measure_rate(run_streamer, cases), measure_rate(run_peer, CHECKED_CASE_COUNT)


def infer_targets(model, evidence, targets):
    results = model.infer(evidence)
    return {name: results[name] for name in targets}


def compare_shipped_model(name, rng, findings=None):
    model = load_model(name)
    columns = generate_input_columns(model, BATCH_SIZE, rng)
    targets = [node for node in model.network.bayesian if node not in findings] if findings else model.outputs
    peer = Peer(model, targets=targets, findings=findings)
    cases = select_first_cases(columns)
    prepared = [peer.prepare(case) for case in cases]

    def run_peer():
        return [peer.run(case) for case in prepared]

    if findings:
        label = f"{name}, all posteriors given the level, batch"
        yield compare_rates(
            label, lambda: infer_targets(model, columns | findings, targets), run_peer, targets, BATCH_SIZE
        )
        return
    yield compare_rates(f"{name}, batch", lambda: infer_targets(model, columns, targets), run_peer, targets, BATCH_SIZE)
    yield compare_rates(
        f"{name}, one row",
        lambda: [infer_targets(model, c, targets) for c in cases],
        run_peer,
        targets,
        CHECKED_CASE_COUNT,
    )


def compare_standard_network(name, rng):
    """Compare all posteriors of a standard network, given a sampled state of each leaf."""
    model = parse_model(
        format_network_as_model(read_network(files("pgmpy") / "utils" / "example_models" / f"{name}.bif.gz"), name)
    )
    nodes = model.network.bayesian
    net, sample = gum.BayesNet(), {}
    for node, node_spec in nodes.items():
        add_node(net, node, node_spec.parents, node_spec.table)
        rows = np.broadcast_to(
            node_spec.table[tuple(sample[p] for p in node_spec.parents)], (BATCH_SIZE, len(node_spec.states))
        )
        sample[node] = (rows.cumsum(axis=1)[:, :-1] < rng.random((BATCH_SIZE, 1))).sum(axis=1)
    leaves = sorted(nodes.keys() - {parent for node_spec in nodes.values() for parent in node_spec.parents})
    targets = [node for node in nodes if node not in leaves]
    columns = {leaf: np.array(nodes[leaf].states)[sample[leaf]] for leaf in leaves}
    engine = create_shafer_shenoy_engine(net, targets, leaves)
    vectors = {leaf: (np.eye(len(nodes[leaf].states)) + MIN_LIKELIHOOD).tolist() for leaf in leaves}
    cases = [
        [(net.idFromName(leaf), vectors[leaf][sample[leaf][k]]) for leaf in leaves] for k in range(CHECKED_CASE_COUNT)
    ]

    def infer_case(case):
        for node, vector in case:
            engine.chgEvidence(node, vector)
        engine.makeInference()
        return {node: engine.posterior(node).tolist() for node in targets}

    label = f"{name}, all posteriors given the leaves, batch"
    return compare_rates(
        label, lambda: infer_targets(model, columns, targets), lambda: list(map(infer_case, cases)), targets, BATCH_SIZE
    )


def compare_with_batched_peer(name, rng):
    """Return (`name`, streamer's rate, the batched peer's rate). Both start from raw readings."""
    model = load_model(name)
    peer, columns = BatchedPeer(model), generate_input_columns(model, BATCH_SIZE, rng)

    def run_peer():
        numbers = {
            key: np.array(list(map(peer.encoders[key].codes.get, column.tolist())))
            if column.dtype.kind in "UO"
            else column
            for key, column in columns.items()
        }
        return peer.infer(numbers)

    def run_streamer():
        return infer_targets(model, columns, model.outputs)

    for output, probabilities in run_peer().items():
        np.testing.assert_allclose(run_streamer()[output].probability, probabilities.T, atol=1e-9, rtol=0)
    return name, measure_rate(run_streamer, BATCH_SIZE), measure_rate(run_peer, BATCH_SIZE)


def print_rates(peer_name, rows):
    cells = [(label, f"{rate:,.0f}", f"{peer:,.0f}", f"{rate / peer:.1f}x") for label, rate, peer in rows]
    print_table(("work", "streamer", peer_name, "ratio"), cells, "Cases per CPU-second")


def main():
    rng = np.random.default_rng(1)
    rows = [row for name in ("intent-paper", "autonomy-paper", "uav") for row in compare_shipped_model(name, rng)]
    rows += compare_shipped_model("autonomy-paper", rng, {"autonomy": "IV"})
    rows += [compare_standard_network(name, rng) for name in ("alarm", "hepar2")]
    papers = np.array([rates for label, *rates in rows if label.endswith("-paper, one row")])
    rows.append(("both papers' networks, one row each", *(1 / (1 / papers).sum(axis=0))))
    print_rates("pyAgrum", rows)
    print_rates(
        "batched NumPy", [compare_with_batched_peer(name, rng) for name in ("intent-paper", "autonomy-paper", "uav")]
    )


if __name__ == "__main__":
    main()
