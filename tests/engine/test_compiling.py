"""Compiling a kernel takes seconds, so it must not happen while a reading is processed."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from numba.core import event

import streamer
from streamer import Engine, Frame, Reading, StageChange, explain, load_model
from streamer.tools.precompile import load_all_kernels

ROOT = Path(streamer.__file__).parents[1]


def count_late_kernel_loads(name):
    model = load_model(name)
    engine, rng = Engine(model), np.random.default_rng(0)
    numeric = [field for field in model.columns.all if field.low < field.high]
    with event.install_recorder("numba:compiler_lock") as loading:
        for n in (1, 2, 8, 300, 2500):
            values = {field.name: rng.uniform(1, min(field.high, 40), n).astype(np.float32) for field in numeric}
            stages = rng.choice(model.stages, n) if model.stages else None
            tracks, sensors = rng.choice(list("abc"), (2, n))
            assert (
                len(engine.step([Frame(tracks, n + np.arange(n), values, sensors, {numeric[0].name: 1}, stages)])) == n
            )
            assert len(model.infer(values)[model.outputs[0]].state) == n
        engine.step([Reading("d", 1, {numeric[0].name: 2}), *(StageChange(None, 1, stage) for stage in model.stages)])
        assert len(Engine.restore(model, engine.snapshot()).current()) == 4
        assert explain(model, {}, base=engine.observations("a"))
    return len(loading.buffer)


@pytest.mark.parametrize("name", ["uav", "aircraft"])
def test_a_new_engine_has_every_loop_that_it_will_need(name):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        assert fresh.submit(count_late_kernel_loads, name).result() == 0


def list_unloaded_kernels():
    load_all_kernels()
    paths = [path for path in Path(streamer.__file__).parent.rglob("*.py") if "\n@compiled\n" in path.read_text()]
    return [
        name
        for path in paths
        for name in re.findall(r"@compiled\ndef (\w+)", path.read_text())
        if not getattr(import_module(".".join(path.relative_to(ROOT).with_suffix("").parts)), name).signatures
    ]


def test_precompilation_covers_every_kernel():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        assert fresh.submit(list_unloaded_kernels).result() == []
