"""The use of a site with a model, as every command that has `--site` needs it."""

from pathlib import Path

from streamer.errors import InputError, format_value
from streamer.model.model import Model
from streamer.site.loader import load_site
from streamer.site.zones import Site

MISSING_SITE_WARNING = (
    "readings have lat and lon, but no site is set, so there are no zones and no site-relative verdicts; "
    "give --site FILE"
)


def validate_site_support(model: Model, parameter: str) -> None:
    if not model.spec.motion:
        raise InputError(
            f"{parameter}: model {format_value(model.name)} has no `motion` section, so it reads no positions to "
            "compare with zones; omit the site, or use a model that has one, such as uav"
        )


def load_site_for_model(site_path: Path | None, model: Model) -> Site | None:
    """Load the site, or return None if `site_path` is None. Raise InputError if `model` cannot use a site."""
    if site_path is None:
        return None
    validate_site_support(model, f"--site {site_path}")
    return load_site(site_path)


def count_zones(site: Site | None) -> int:
    """Count the volumes of one name as one zone."""
    return len({zone.name for zone in site.zones}) if site else 0
