"""Joins the counters of redundant sensors, so that a switch between them adds no count."""


class CounterSplicer:
    def __init__(self) -> None:
        self._instance: int | None = None
        self._offset = self._count = 0.0

    def splice_count(self, instance: int, count: float) -> float:
        """Return the `count` of the sensor `instance` in use, continued from the last count of the previous sensor."""
        if self._instance not in (None, instance):
            self._offset = self._count - count
        self._instance, self._count = instance, count + self._offset
        return self._count
