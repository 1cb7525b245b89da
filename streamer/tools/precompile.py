"""Compiles every kernel into the package's directory: python -m streamer.tools.precompile."""

import os
import shutil
import tempfile
from pathlib import Path


def load_all_kernels() -> None:
    """Call each kernel once, which compiles it unless it is cached."""
    from streamer.engine.engine import Engine
    from streamer.engine.events import Reading
    from streamer.incidents.monitor import IncidentMonitor
    from streamer.model.model import load_model
    from streamer.protocol.belief_jsonl import serialize_beliefs

    for name in ("uav", "aircraft"):
        model = load_model(name)
        IncidentMonitor(model)
        list(serialize_beliefs(Engine(model).step([Reading("a", 0.0, {"speed": 1.0})])))


def precompile_kernels() -> None:
    with tempfile.TemporaryDirectory() as cache_directory:
        # Numba reads this when it is imported.
        os.environ["NUMBA_CACHE_DIR"] = cache_directory
        from streamer.maths.jit import PRECOMPILED_DIRECTORY

        shutil.rmtree(PRECOMPILED_DIRECTORY, ignore_errors=True)
        PRECOMPILED_DIRECTORY.mkdir()
        load_all_kernels()
        for path in Path(cache_directory).rglob("*.nb[ic]"):
            shutil.copyfile(path, PRECOMPILED_DIRECTORY / path.name)


if __name__ == "__main__":
    precompile_kernels()
