"""Real-time recognition and evaluation with evidence networks and weighted Bayesian networks."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamer.engine.engine import Engine
    from streamer.engine.events import Frame, Reading, StageChange, Tick
    from streamer.errors import InputError
    from streamer.model.explain.explanation import explain
    from streamer.model.model import Model, load_model
    from streamer.offline.replay_api import replay
    from streamer.site.loader import load_site

__all__ = [
    "Engine",
    "Frame",
    "InputError",
    "Model",
    "Reading",
    "StageChange",
    "Tick",
    "explain",
    "load_model",
    "load_site",
    "replay",
]

# Imported on first use, so that `streamer --help` does not wait for NumPy.
_HOMES = {
    "Engine": "engine.engine",
    "Frame": "engine.events",
    "InputError": "errors",
    "Model": "model.model",
    "Reading": "engine.events",
    "StageChange": "engine.events",
    "Tick": "engine.events",
    "explain": "model.explain.explanation",
    "load_model": "model.model",
    "load_site": "site.loader",
    "replay": "offline.replay_api",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'streamer' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"streamer.{_HOMES[name]}"), name)
    return value
