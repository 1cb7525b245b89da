import pytest

from streamer.errors import StateError
from streamer.mqtt.connection import Message
from streamer.service.expiry import ExpiryGate
from streamer.service.inbound_queue import InboundQueue
from streamer.storage import state_directory as states
from streamer.storage.journal import Journal
from streamer.storage.state_directory import StateDirectory


def write_journal(directory, count):
    journal = Journal(directory)
    journal_records = [journal.append(n + 0.5, [(f"topic/{n}", bytes([n]) * 5, False)], n) for n in range(count)]
    journal.rotate()
    return journal_records, next(directory.iterdir())


def test_a_journal_cut_at_any_byte_keeps_its_whole_records_and_goes_on(tmp_path):
    journal_records, segment = write_journal(tmp_path / "whole", 3)
    data = segment.read_bytes()
    for cut in range(len(data) + 1):
        journal = Journal(tmp_path / str(cut))
        (journal.directory / segment.name).write_bytes(data[:cut])
        complete_records = journal_records[: cut // (len(data) // 3)]
        assert list(journal.recover(0)) == complete_records
        added = journal.append(9.0, [], 0)
        journal.rotate()
        assert list(Journal(journal.directory).recover(0)) == [*complete_records, added]


def test_a_damaged_record_or_a_tail_of_zeros_spoils_no_other(tmp_path):
    journal_records, segment = write_journal(tmp_path, 3)
    segment.write_bytes(segment.read_bytes().replace(b"topic/1", b"topic/X") + bytes(100))
    assert list(Journal(tmp_path).recover(0)) == [journal_records[0], journal_records[2]]


def test_trimming_keeps_all_that_follows_the_checkpoint(tmp_path):
    journal = Journal(tmp_path)
    for number in range(1, 8):
        journal.append(0.0, [], 0)
        if number % 3 == 0:
            journal.rotate()
    for last_sequence, first in ((2, 1), (3, 4), (5, 4), (7, 7)):
        journal.trim(last_sequence)
        assert [journal_record.number for journal_record in Journal(tmp_path).recover(0)] == list(range(first, 8))
    journal.rotate()
    journal.trim(7)
    assert not list(tmp_path.iterdir())


def test_progress_is_kept_without_new_messages(tmp_path):
    inbox = InboundQueue(Journal(tmp_path))
    for topic in "abc":
        inbox.put([Message(topic, b"", False)])
    inbox.journal.rotate()
    inbox.committed_sequence = 2
    inbox.write_watermark()
    reopened = InboundQueue(Journal(tmp_path))
    reopened.recover(0)
    assert [
        journal_record.number for journal_record in reopened.pop_batch(max_sequence=reopened.committed_sequence)
    ] == [1, 2]
    assert (reopened.depth, reopened.journal.last_sequence) == (1, 3)


def test_a_full_inbox_applies_backpressure_and_returns_every_message_from_disk(tmp_path):
    inbox, full_signals = InboundQueue(Journal(tmp_path, segment_bytes=50_000), max_bytes=400_000), []
    inbox.on_full = full_signals.append
    payloads = [bytes([number]) * 4000 for number in range(120)]
    for count, payload in enumerate(payloads, 1):
        inbox.put([Message("topic", payload, False)])
        assert bool(full_signals) == (count >= 100)
    popped = []
    while inbox:
        records = inbox.pop_batch()
        popped += [message.payload for record in records for message in record.messages]
        inbox.journal.trim(records[-1].number)
        assert inbox.depth == 120 - len(popped)
    assert popped == payloads and full_signals[-1] is False
    assert len(list(tmp_path.iterdir())) == 1


def test_a_stage_for_all_tracks_ends_its_batch(tmp_path):
    inbox = InboundQueue(Journal(tmp_path), broadcast_topic="s")
    inbox.put([Message(topic, b"", False) for topic in "aassb"])
    inbox.put([Message("s", b"", False)])
    batches = [
        "".join(message.topic for journal_record in inbox.pop_batch() for message in journal_record.messages)
        for _ in range(3)
    ]
    assert batches == ["aas", "s", "bs"]


def test_a_damaged_or_newer_checkpoint_is_refused(tmp_path, monkeypatch):
    state = StateDirectory(tmp_path)
    state.write("checkpoint", {"applied": 7})
    assert state.read("checkpoint") == {"applied": 7}
    monkeypatch.setattr(states, "VERSION", 0)
    with pytest.raises(StateError, match="format version 1"):
        state.read("checkpoint")
    (tmp_path / "checkpoint").write_bytes((tmp_path / "checkpoint").read_bytes()[:-1] + b"\x08")
    with pytest.raises(StateError, match="damaged"):
        state.read("checkpoint")


@pytest.mark.parametrize(
    ("seconds", "allowed"),
    [
        # One character a second: m = messages came, . = quiet, x = no broker, z = the process was suspended.
        ("mmm...mm", "00001111"),
        ("mmmmmmmmm", "000000111"),
        ("mzzz.m", "000"),
        ("xx....", "000011"),
        ("....x........", "0011000000011"),
        ("....zzzzzz........", "001100000011"),
    ],
)
def test_ticks_wait_for_the_backlog(seconds, allowed):
    gate = ExpiryGate()
    decisions = [
        gate.allows_tick(now, 6, listening=kind != "x", received=seconds[: now + 1].count("m"), connections=1)
        for now, kind in enumerate(seconds)
        if kind != "z"
    ]
    assert "".join(str(int(decision)) for decision in decisions) == allowed
