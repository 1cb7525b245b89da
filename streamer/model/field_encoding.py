"""Validates the values of readings and encodes each as one float.

NaN is a missing value. A state name is encoded as a multiple of `STATE_CODE_UNIT`, far above any accepted number.
"""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamer.errors import InputError, format_unknown_name, format_value
from streamer.maths.array_types import Floats
from streamer.model.network import Network
from streamer.names import add_casefolded_keys

MAX_MAGNITUDE = 1e100
STATE_CODE_UNIT = 2.0**400
_DEFAULT_RANGE = -MAX_MAGNITUDE, MAX_MAGNITUDE
_COORDINATE_RANGES = {"lat": (-90.0, 90.0), "lon": (-180.0, 360.0)}
"""Some data sets count longitude from 0 to 360."""
_NUMERIC_TYPES = {float, int, type(None)}
_MISSING_TYPE_NAMES = "NAType", "MaskedConstant"
"""The type names of the missing values of pandas and of masked arrays."""
_BOOLEAN_TOKENS = {True: ("true", "yes", "on", "1"), False: ("false", "no", "off", "0")}


def encode_state(state_index: int) -> float:
    """Return the float that encodes the state at `state_index`."""
    return STATE_CODE_UNIT * (state_index + 1)


def get_state_codes(state_count: int) -> Floats:
    """Return the codes of the first `state_count` states."""
    return np.array([encode_state(state) for state in range(state_count)])


def decode_value(value: float, states: Sequence[str]) -> float | str | None:
    """Convert an encoded value back to a number, a state name or None."""
    return None if value != value else states[round(value / STATE_CODE_UNIT) - 1] if value >= STATE_CODE_UNIT else value


class Field:
    """The encoder of one input, or of one raw motion field. `low > high` marks a categorical field."""

    def __init__(
        self,
        name: str,
        states: Sequence[str] = (),
        aliases: Mapping[str, str] | None = None,
        low: float = -MAX_MAGNITUDE,
        high: float = MAX_MAGNITUDE,
    ) -> None:
        self.name, self.states, self.low, self.high = name, states, low, high
        self._codes = {state: encode_state(k) for k, state in enumerate(states)}
        self._codes |= {alias: self._codes[state] for alias, state in (aliases or {}).items()}
        self._codes = add_casefolded_keys(self._codes)

    def encode(self, value: Any) -> float:
        """Encode a number, state name, alias, boolean or missing value. Raise InputError if `value` is invalid."""
        if isinstance(value, str):
            token = value.strip()
            if state_code := self._codes.get(token) or self._codes.get(token.casefold()):
                return state_code
            try:
                value = float(token or "nan")
            except ValueError:
                raise self._build_value_error(value) from None
        if value is None or type(value).__name__ in _MISSING_TYPE_NAMES:
            return math.nan
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, bool):
            if state_code := next(
                (self._codes[token] for token in _BOOLEAN_TOKENS[value] if token in self._codes), None
            ):
                return state_code
        elif isinstance(value, Real):
            if value != value:
                return math.nan
            if self.low <= value <= self.high:  # type: ignore[operator]
                return float(value)
            if (
                self.low > self.high
                and abs(value) < MAX_MAGNITUDE  # type: ignore[operator]
                and (state_code := self._codes.get(f"{float(value):.15g}"))
            ):
                return state_code
        raise self._build_value_error(value)

    def encode_column(self, column: Sequence[Any] | NDArray[Any], row_errors: dict[int, str]) -> Floats:
        """Encode `column`. An invalid row becomes NaN, and its error message is stored in `row_errors`."""
        if type(column) is np.ndarray and column.dtype.kind in "fiu":
            values = column.astype(float, copy=False)
        else:
            column = column.tolist() if isinstance(column, np.ndarray) else column
            value_types = set(map(type, column))
            try:
                values = np.array(
                    column
                    if value_types <= _NUMERIC_TYPES
                    else [self._codes[v] if v is not None else v for v in column],
                    float,
                )
            except (KeyError, TypeError, OverflowError):
                values = np.full(len(column), np.inf)
            else:
                if not value_types <= _NUMERIC_TYPES:
                    return values
        if len(values) and (np.fmin.reduce(values) < self.low or np.fmax.reduce(values) > self.high):
            values = values.copy()
            for row in np.flatnonzero((values < self.low) | (values > self.high)).tolist():
                try:
                    values[row] = self.encode(column[row])
                except InputError as error:
                    values[row] = math.nan
                    row_errors.setdefault(row, str(error))
        return values

    def decode(self, value: float) -> float | str | None:
        return decode_value(value, self.states)

    def _build_value_error(self, value: Any) -> InputError:
        if self.low > self.high:
            return InputError(f"{self.name}: {format_unknown_name('state', value, self.states)}")
        expected = "a finite number"
        if self.low > -MAX_MAGNITUDE:
            expected = f"a number from {self.low:g} " + (f"to {self.high:g}" if self.high < MAX_MAGNITUDE else "up")
        elif self.high < MAX_MAGNITUDE:
            expected = f"a number up to {self.high:g}"
        states = f", or one of {', '.join(self.states)}" if self.states else ""
        return InputError(f"{self.name}: got {format_value(value)}; expected {expected}{states}")


class Fields:
    """All fields of a model. The first `observed_count` are the inputs that have states, in the network's order."""

    def __init__(self, network: Network) -> None:
        spec = network.spec
        self.units = dict.fromkeys(network.inputs, "") | {
            name: input_spec.unit for name, input_spec in spec.inputs.items()
        }
        for name, unit in spec.motion.get_field_units().items() if spec.motion else ():
            self.units[name] = self.units.get(name) or unit
        self.observed_count = len(network.inputs)
        self.index = {name: k for k, name in enumerate(self.units)}
        self.all = [_build_field(name, network) for name in self.units]
        self._column_and_range = {field.name: (k, field.low, field.high) for k, field in enumerate(self.all)}
        self._casefolded_index = add_casefolded_keys(self.index)
        self._missing_row = [math.nan] * len(self.all)

    def find_column(self, name: Any) -> int | None:
        """Return the column index of the field `name`, ignoring case, or None."""
        return self.index.get(name, self._casefolded_index.get(name.casefold())) if isinstance(name, str) else None

    def encode(self, values: Mapping[str, Any], ignored: list[Any]) -> list[float]:
        """Encode one reading as a row. Names that match no field are appended to `ignored`."""
        row = self._missing_row.copy()
        column_and_range = self._column_and_range
        for name, value in values.items():
            entry = column_and_range.get(name)
            if entry is not None and (type(value) is float or type(value) is int) and entry[1] <= value <= entry[2]:
                row[entry[0]] = value
            elif entry is not None and (value is None or (type(value) is float and value != value)):
                continue
            elif (column := entry[0] if entry else self.find_column(name)) is not None:
                row[column] = self.all[column].encode(value)
            else:
                ignored.append(name)
        return row


def _build_field(name: str, network: Network) -> Field:
    spec, node = network.spec.inputs.get(name), network.inputs.get(name)
    lower_limit, upper_limit = _COORDINATE_RANGES.get(name, _DEFAULT_RANGE) if network.spec.motion else _DEFAULT_RANGE
    if spec is None:
        return Field(name, low=lower_limit, high=upper_limit)
    if node and not node.clouds:
        return Field(name, node.states, spec.aliases, MAX_MAGNITUDE, -MAX_MAGNITUDE)
    low = lower_limit if spec.min is None else max(spec.min, lower_limit)
    high = upper_limit if spec.max is None else min(spec.max, upper_limit)
    return Field(name, node.states if node else (), spec.aliases if node else None, low, high)
