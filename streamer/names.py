"""Name matching. There are two policies, and under both an exact match wins.

- Case-insensitive, for a model's own names (fields, states, stages) in messages and model files:
  `add_casefolded_keys` for lookup tables, and `find_ignoring_case` for a single search.
- Lenient, for what people type into tables and options: `normalize_column_name`, `normalize_category` and
  `find_name`. A category keeps its punctuation, because -1 is not 1.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import TypeVar

Value = TypeVar("Value")


def add_casefolded_keys(values: Mapping[str, Value]) -> dict[str, Value]:
    """Return `values` with each key also in case-folded form. Look up `name`, and then `name.casefold()`."""
    return {name.casefold(): value for name, value in values.items()} | dict(values)


def find_ignoring_case(name: str, known: Iterable[str]) -> str | None:
    """Return the item of `known` that equals `name`, or else the only one that differs in letter case."""
    return _find_unique_match(name, known, str, str.casefold)


@lru_cache(maxsize=4096)
def normalize_column_name(name: str) -> str:
    """Return a column name without letter case, spaces and punctuation.

    >>> normalize_column_name("Speed (kn)") == normalize_column_name("speed_kn")
    True
    """
    return re.sub(r"[\s_\-.()\[\]]+", "", unicodedata.normalize("NFKC", name).casefold())


def normalize_category(label: str) -> str:
    """Return a category without letter case, letter width, a final full stop and the .0 of 3.0."""
    key = unicodedata.normalize("NFKC", label).casefold().removesuffix(".") or label
    return re.sub(r"^(-?\d+)\.0+$", r"\1", key)


def find_name(label: str, known: Iterable[str]) -> str | None:
    """Return the item of `known` that equals `label`, or else the only match, or else None.

    Matches are compared by `normalize_category`, and then also without spaces and underscores.
    """
    return _find_unique_match(
        label, known, str, normalize_category, lambda name: re.sub(r"[\s_]+", "", normalize_category(name))
    )


def _find_unique_match(name: str, known: Iterable[str], *key_functions: Callable[[str], str]) -> str | None:
    candidates = list(known)
    for get_key in key_functions:
        key = get_key(name)
        if len(matches := [candidate for candidate in candidates if get_key(candidate) == key]) == 1:
            return matches[0]
    return None
