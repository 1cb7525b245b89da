import numpy as np
import pytest

from streamer import Engine, Frame, load_model
from streamer.protocol.payloads import create_encoder, create_frame_encoder


@pytest.mark.parametrize("encoding", ["msgpack", "json"])
@pytest.mark.parametrize("rows", [slice(0, 3), slice(5, 200)])
def test_a_frame_of_arrays_is_encoded_like_one_of_lists(encoding, rows):
    rng = np.random.default_rng(0)
    values = {name: rng.uniform(0, 40, 200) for name in ("x", "y", "speed", "position_error")}
    step = Engine(load_model("uav")).step([Frame(list("abcd") * 50, np.arange(200.0), values)])
    expected = create_encoder(encoding)(step.to_frame(rows))
    assert create_frame_encoder(encoding)(step.to_frame(rows, as_arrays=True)) == expected
