"""Kernels release the GIL, so they must write only to the state of their own tracks."""

import numpy as np
import pytest

from streamer import Engine, Frame, load_model
from streamer.engine.slot_pool import SlotPool
from streamer.site.loader import parse_site

ROW_COUNT = 6000
ZONE = {
    "type": "Feature",
    "properties": {"name": "yard", "radius": 200},
    "geometry": {"type": "Point", "coordinates": [8.5, 47.1]},
}


def copy_shared_arrays(value, path, visited):
    """Return the bytes of each array that is reachable from `value`, except the per-track state, by its path."""
    if isinstance(value, np.ndarray):
        return {path: value.tobytes()}
    if id(value) in visited or isinstance(value, SlotPool):
        return {}
    visited.add(id(value))
    if isinstance(value, list | tuple):
        children = enumerate(value)
    elif isinstance(value, dict):
        children = enumerate(value.values())
    else:
        children = getattr(value, "__dict__", {}).items() if type(value).__module__.startswith("streamer") else ()
    return {
        child_path: content
        for key, child in children
        for child_path, content in copy_shared_arrays(child, f"{path}.{key}", visited).items()
    }


@pytest.mark.parametrize("model_name", ["uav", "aircraft", "flight-log"])
def test_threads_share_no_modified_array_and_give_the_same_beliefs(model_name):
    model, rng, rows = load_model(model_name), np.random.default_rng(0), np.arange(ROW_COUNT)
    values = {name: rng.uniform(0, 30, ROW_COUNT) for name in model.list_raw_fields() if name not in ("x", "y")}
    values |= {"lat": 47.09 + rows * 2e-6, "lon": rng.normal(8.5, 1e-5, ROW_COUNT)}
    values = {
        name: column
        for name, column in values.items()
        if name in model.fields
        and (field := model.columns.all[model.columns.index[name]]).low <= column.min()
        and column.max() <= field.high
    }
    frame = Frame((rows % 20).astype(str).tolist(), rows / 20, values, np.where(rows % 3, "radar", "rid").tolist())
    site = parse_site(ZONE) if model.spec.motion else None
    engine = Engine(model, site=site, thread_count=4)
    arrays = copy_shared_arrays(engine._pipeline, "", set())
    step, expected = engine.step([frame]), Engine(model, site=site).step([frame])
    arrays_after = copy_shared_arrays(engine._pipeline, "", set())
    assert len(step) == ROW_COUNT
    assert [path for path in arrays if arrays[path] != arrays_after[path]] == []
    assert list(step) == list(expected)
