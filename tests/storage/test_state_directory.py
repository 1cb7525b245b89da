"""Repair of a deleted or replaced state directory, and the archive of other models' states."""

import shutil
from pathlib import Path

import pytest

from streamer.mqtt.connection import Message
from streamer.storage import state_directory
from streamer.storage.journal import Journal, JournalError
from streamer.storage.state_directory import StateDirectory, read_state_file


@pytest.fixture(autouse=True)
def skip_repair_delay(monkeypatch):
    monkeypatch.setattr(state_directory, "REPAIR_DELAY_SECONDS", 0)


def append_message(journal, payload):
    journal.append(1.0, [Message("topic", payload, False)], 0)


def read_payloads(path):
    return [record.messages[0].payload for record in Journal(path / "journal").recover(0)]


def populate_state(state, position=7):
    journal = state.open_journal(10**6)
    state.write("checkpoint", {"applied": position})
    append_message(journal, b"1")
    journal.rotate()
    append_message(journal, b"2")
    return journal


DAMAGES = {
    "deleted": shutil.rmtree,
    "moved": lambda path: path.rename(path.with_name("moved")),
    "journal deleted": lambda path: shutil.rmtree(path / "journal"),
    "emptied": lambda path: (shutil.rmtree(path), path.mkdir()),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_an_append_returns_only_when_all_state_is_on_disk_again(tmp_path, damage):
    path = tmp_path / "state"
    with StateDirectory(path) as state:
        session, journal = state.load_session(), populate_state(state)
        DAMAGES[damage](path)
        append_message(journal, b"3")
        assert read_payloads(path) == [b"1", b"2", b"3"]
        assert [journal.read_next_record().number for _ in range(3)] == [1, 2, 3]
        assert (read_state_file(path / "checkpoint"), read_state_file(path / "session")) == ({"applied": 7}, session)


def test_a_replacement_is_not_touched_while_it_is_locked_and_is_archived_afterwards(tmp_path):
    path = tmp_path / "state"
    with StateDirectory(path) as state:
        journal = populate_state(state)
        shutil.rmtree(path)
        with StateDirectory(path) as other_state:
            append_message(populate_state(other_state, position=99), b"other")
            with pytest.raises(JournalError):
                append_message(journal, b"unacknowledged")
            with pytest.raises(OSError, match="replaced"):
                state.write("checkpoint", {"applied": 8})
        append_message(journal, b"3")
    assert (read_payloads(path), read_state_file(path / "checkpoint")) == ([b"1", b"2", b"3"], {"applied": 7})
    [entry] = (path / "previous").iterdir()
    assert (read_payloads(entry), read_state_file(entry / "checkpoint")) == ([b"1", b"2", b"other"], {"applied": 99})


@pytest.mark.parametrize("rename_limit", range(8))
def test_a_crash_at_any_rename_leaves_the_whole_state_in_one_location(tmp_path, monkeypatch, rename_limit):
    with StateDirectory(tmp_path) as state:
        populate_state(state)
    rename, renames = Path.rename, []

    def rename_or_crash(source, target):
        if len(renames) == rename_limit:
            raise SystemExit
        renames.append(rename(source, target))

    with monkeypatch.context() as patch, pytest.raises(SystemExit), StateDirectory(tmp_path) as state:
        patch.setattr(Path, "rename", rename_or_crash)
        state.archive.restore_state(state.move_to_archive("../a model"))
        raise SystemExit
    with StateDirectory(tmp_path) as state:
        location = state.archive.find_latest("../a model") or tmp_path
    assert (read_payloads(location), read_state_file(location / "checkpoint")) == ([b"1", b"2"], {"applied": 7})


def test_a_damaged_segment_is_copied_before_it_is_trimmed(tmp_path):
    with StateDirectory(tmp_path) as state:
        populate_state(state)
    segment = min((tmp_path / "journal").iterdir())
    segment.write_bytes(damaged := b"\xff" + segment.read_bytes()[1:])
    with StateDirectory(tmp_path) as state:
        journal = state.open_journal(10**6)
        assert [record.number for record in journal.recover(0)] == [2]
        state.preserve_damaged_segments()
        journal.trim(2)
    assert [path.read_bytes() for path in (tmp_path / "quarantine").iterdir()] == [damaged]
