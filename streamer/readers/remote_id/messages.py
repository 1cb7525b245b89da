"""Remote ID messages as `Records` for the feed's mapping. The service and `replay` run the same steps:

1. `remote_id_framing` splits a payload or a file into messages.
2. `remote_id_receivers` parses one message, in any receiver's format, to a `Broadcast`.
3. `remote_id_normalizer` adds what depends on earlier messages: the track's name and the time.
4. The mapping in configs/feeds/remote-id.yaml converts the resulting record to a reading.

A payload may contain the operator's position, so no error message of steps 1 to 3 quotes a value.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from streamer.errors import InputError
from streamer.readers.input_file import ErrorCallback, InputFile
from streamer.readers.mapping.record_batch import Records
from streamer.readers.mapping.source import Source
from streamer.readers.remote_id.framing import read_messages
from streamer.readers.remote_id.normalizer import Normalizer
from streamer.readers.remote_id.receivers import find_parser

FEED_NAME = "remote-id"
MAX_SAMPLED_MESSAGES = 1000

_DRONE_KEY = re.compile(
    r'"(BasicID|UASID|SpeedHorizontal|Basic ID|Location/Vector Message|UASdata|drone_lat|pilot_lat)"\s*:'
    r'|"track_type"\s*:\s*"drone"'
)


def find_first_broadcast(file: InputFile) -> Any:
    """Return the first message about a drone in `file.head`, or None. The file's read position does not change."""
    if not _DRONE_KEY.search(file.head_text):
        return None
    with InputFile(file.name, lambda _: None, file.head_text.encode()) as sample:
        messages = (message for _, message in islice(read_messages(sample), MAX_SAMPLED_MESSAGES))
        return next(filter(find_parser, messages), None)


def expand_items(source: Source, messages: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    """Replace each numbered message by the items of the model's `each`, if it has them."""
    for number, message in messages:
        if isinstance(message, dict) and (items := source.find_items(message)) is not None:
            yield from ((number, message | item if isinstance(item, dict) else item) for item in items)
        else:
            yield number, message


def create_records(
    source: Source,
    normalizer: Normalizer,
    messages: Iterable[tuple[int, Any]],
    format_location: Callable[[int], str],
    report: ErrorCallback,
    *,
    received: float | None = None,
    retained: bool = False,
    topic_levels: Mapping[str, str] | None = None,
) -> Records:
    """Normalize numbered `messages`. The error of an unreadable one goes to `report`, and the others are kept."""
    records, numbers = [], []
    for number, message in messages:
        try:
            record = normalizer.normalize_message(message, received, source.custom_paths, retained=retained)
        except InputError as error:
            report(": ".join(filter(None, [format_location(number), str(error)])))
            continue
        records.append({**record, **topic_levels} if record and topic_levels else record)
        numbers.append(number)
    return Records(records, lambda row: format_location(numbers[row]))
