"""Example networks and random model inputs."""

from importlib.resources import files

import numpy as np


def generate_input_columns(model, n, rng):
    """Return `n` random values per input: any state, or a number near a cloud's edge, of which 10% are NaN."""
    columns = {}
    for name, node in model.network.inputs.items():
        if not node.clouds:
            columns[name] = rng.choice(node.states, n)
            continue
        edges = [(edge, c.en) for c in node.clouds for edge in (c.low, c.high) if np.isfinite(edge)]
        centre, width = np.array(edges)[rng.integers(len(edges), size=n)].T
        field = model.columns.all[model.columns.index[name]]
        columns[name] = np.clip(rng.normal(centre, 2 * width), field.low, field.high)
        columns[name][rng.random(n) < 0.1] = np.nan
    return columns


def get_example_network_path(name):
    """Return the path of the gzipped BIF file `name` that ships with pgmpy."""
    return files("pgmpy") / "utils" / "example_models" / f"{name}.bif.gz"
