"""The options for alerts and the history."""

from typing import Annotated

from pydantic import BaseModel, Field, SecretStr, field_validator
from pydantic_settings import NoDecode

Urls = Annotated[tuple[SecretStr, ...], NoDecode]


class AlertSettings(BaseModel):
    """A mixin for a settings class. The URLs are secrets, because most contain a token."""

    webhook: Urls = ()
    webhook_secret: SecretStr | None = None
    """By default, a key is generated in the state directory."""
    notify: Urls = ()
    """Apprise URLs."""
    cot: Urls = ()
    history_days: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 365
    max_history_mb: Annotated[float, Field(ge=1, allow_inf_nan=False)] = 1000

    @field_validator("webhook", "notify", "cot", mode="before")
    @classmethod
    def _split_urls(cls, value: object) -> object:
        """Split a string at whitespace only, because a URL may contain commas."""
        return value.split() if isinstance(value, str) else value
