import pytest

from streamer.threads import map_in_background


def test_outputs_keep_their_order_and_precede_an_error_of_the_items():
    outputs = []
    with pytest.raises(ValueError, match="'x'"):
        outputs += map_in_background(str, map(int, "123x5"))
    assert outputs == ["1", "2", "3"]


def test_an_error_of_the_function_stops_further_calls():
    arguments = []
    with pytest.raises(ZeroDivisionError):
        list(map_in_background(lambda number: arguments.append(number) or 1 / number, [1, 0, 2]))
    assert arguments == [1, 0]
