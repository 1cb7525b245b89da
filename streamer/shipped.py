"""The path of the bundled configs/ directory, in a checkout or an installed wheel."""

from importlib.resources import files
from pathlib import Path

CONFIGS = Path(str(files("streamer.configs")))
