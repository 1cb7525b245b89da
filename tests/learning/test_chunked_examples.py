"""With a model, a long table is converted chunk by chunk. The examples must be those of the whole table."""

import numpy as np
import pytest

from streamer.learning.fitting import labelled_reader
from streamer.learning.fitting.dataset import read_examples
from streamer.model.model import load_model
from streamer.readers.tabular import table_reader

ROW_COUNT, INVALID_ROW = 3000, 2500


@pytest.mark.parametrize("group", [None, "site"])
def test_chunks_give_the_rows_of_the_file(tmp_path, monkeypatch, group):
    lines = [
        f"t{row % 3},{row},radar-{row % 2},{'fast' if row == INVALID_ROW else row / 100},s{row % 3 // 2},c{row // 2000}"
        for row in range(ROW_COUNT)
    ]
    (path := tmp_path / "tracks.csv").write_text("\n".join(["track,time,sensor,speed,site,label", *lines]))
    monkeypatch.setattr(table_reader, "CHUNK_CHARACTERS", 8192)
    monkeypatch.setattr(labelled_reader, "_MAX_HEAD_CELLS", 1)

    examples = read_examples(path, "label", group, model=load_model("vessel"))

    rows = np.array([row for track in range(3) for row in range(track, ROW_COUNT, 3) if row != INVALID_ROW])
    assert examples.t.tolist() == rows.tolist()
    assert examples.values["speed"] == pytest.approx(rows / 100)
    assert examples.sensor.tolist() == [f"radar-{row % 2}" for row in rows]
    assert examples.truth.tolist() == (rows // 2000).tolist()
    assert examples.group.tolist() == (rows % 3 // 2 if group else rows % 3).tolist()
    assert f"row {INVALID_ROW + 2}" in examples.notes[-1]
