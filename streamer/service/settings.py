"""The service's settings: from options, else STREAMER_* variables, else a config file."""

import hashlib
import os
import re
from pathlib import Path
from typing import Annotated, Any

import yaml
from platformdirs import user_state_path
from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import NoDecode

from streamer.alerts.settings import AlertSettings
from streamer.errors import InputError, format_unknown_name
from streamer.incidents.settings import IncidentSettings
from streamer.logging_config import LogFormat, LogLevel
from streamer.mqtt.broker_settings import BrokerSettings
from streamer.protocol.payloads import Encoding
from streamer.protocol.topics import DEFAULT_PREFIX, Topics

_PATH_SETTINGS = ("site", "authorized", "state_dir", "password_file", "ca_file", "cert_file", "key_file")
_LIST_SETTINGS = {
    "feed": "NAME=TOPIC, such as ['remote-id=remoteid/#']",
    "rule": "rules, such as ['health<=II']",
    "sensor_timeout": "SENSOR=SECONDS, such as ['radar=60']",
    **dict.fromkeys(("webhook", "notify", "cot"), "URLs"),
}


class Settings(IncidentSettings, AlertSettings, BrokerSettings):
    model: str = "uav"
    site: Path | None = None
    feed: Annotated[tuple[str, ...], NoDecode] = ()
    """Each item is NAME=TOPIC."""
    http: str | None = None
    http_token: SecretStr | None = None
    state_dir: Path | None = None
    max_journal_mb: Annotated[float, Field(ge=0.001, le=1e7)] = 1000
    """The maximum size of the journal's unprocessed records, in megabytes."""
    max_tracks: Annotated[int, Field(ge=1)] | None = None
    """The limit of each engine. None selects the engine's default for the model."""
    prefix: str = DEFAULT_PREFIX
    encoding: Encoding = "msgpack"
    worker: str | None = None
    log_level: LogLevel = "info"
    log_format: LogFormat = "auto"

    @field_validator("feed", mode="before")
    @classmethod
    def _split_feeds(cls, value: object) -> object:
        """Split a string at each comma or space that precedes NAME=, because a topic may contain both."""
        return re.split(r"[,\s]+(?=[\w-]+=)", value.strip()) if isinstance(value, str) else value

    @property
    def max_journal_bytes(self) -> int:
        return round(self.max_journal_mb * 1e6)

    def get_state_directory(self) -> Path:
        """Return `state_dir` or, by default, a per-user directory specific to the broker and the prefix."""
        if self.state_dir:
            return self.state_dir.expanduser()
        key = f"{self.resolve()} {Topics(self.prefix).prefix}"
        return user_state_path("streamer") / hashlib.sha256(key.encode()).hexdigest()[:16]


def load_settings(options: dict[str, Any], config: Path | None = None) -> Settings:
    """Merge `options`, the environment and `config`, in that priority. None or an empty list is an unset option."""
    environment = {name.upper(): value for name, value in os.environ.items()}
    located_values = _read_config_file(config) if config else {}
    if environment.get("STREAMER_PASSWORD"):
        located_values.pop("password_file", None)
    for name in Settings.model_fields:
        if value := environment.get(variable := f"STREAMER_{name.upper()}"):
            located_values[name] = value, variable
        if options.get(name) not in (None, (), []):
            located_values[name] = options[name], f"--{name.replace('_', '-')}"
    values: dict[str, Any] = {name: value for name, (value, _) in located_values.items()}
    for name in values.keys() & {"encoding", "protocol", "log_level", "log_format"}:
        values[name] = values[name].lower()
    try:
        return Settings(**values)
    except ValidationError as error:
        messages = [f"{located_values[str(detail['loc'][0])][1]}: {detail['msg']}" for detail in error.errors()]
        raise InputError("\n".join(messages)) from None


def _read_config_file(config: Path) -> dict[str, tuple[Any, str]]:
    """Return each setting in a YAML file as (text, location). Paths are resolved relative to the file."""
    try:
        root = yaml.compose(config.read_bytes(), yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a password.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{config}:{line}: {error.problem}; write lines such as 'prefix: site'") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{config}: not a YAML file; save it as UTF-8") from None
    if root is not None and not isinstance(root, yaml.MappingNode):
        raise InputError(f"{config}: not a list of settings; write lines such as 'prefix: site'")
    located_values: dict[str, tuple[Any, str]] = {}
    for key, node in root.value if root else ():
        name, location = str(key.value).lower().replace("-", "_"), f"{config}:{key.start_mark.line + 1}"
        if name not in Settings.model_fields:
            raise InputError(
                f"{location}: {format_unknown_name('setting', name.partition(':')[0], Settings.model_fields)}"
            )
        if name in _LIST_SETTINGS and name not in located_values and not isinstance(node, yaml.ScalarNode):
            if not all(isinstance(item, yaml.ScalarNode) for item in node.value):
                raise InputError(f"{location}: {name} must be a list of {_LIST_SETTINGS[name]}")
            located_values[name] = [item.value for item in node.value], f"{location}: {name}"
            continue
        if name in located_values or not isinstance(node, yaml.ScalarNode):
            raise InputError(f"{location}: give {name} once, with one value")
        if not node.tag.endswith(":null"):
            resolved_path = (
                config.parent / Path(node.value).expanduser() if name in (*_PATH_SETTINGS, "model") else None
            )
            is_path = resolved_path and (name != "model" or resolved_path.is_file())
            located_values[name] = str(resolved_path) if is_path else node.value, f"{location}: {name}"
    return located_values
