from streamer import Engine, Reading, StageChange, load_model
from streamer.mqtt.outbox import Outbox
from streamer.protocol.topics import Topics
from streamer.service.decoder import Batch
from streamer.service.processor import BatchProcessor
from streamer.service.reporting import OutcomeReporter


def create_processor():
    outbox, topics = Outbox(), Topics()
    reporter = OutcomeReporter(outbox, topics, "json")
    return BatchProcessor(Engine(load_model("intent-paper")), outbox, topics, "json", reporter)


def create_batch(track):
    return Batch([Reading(track, 1.0, {"W": "T"})], [f"streamer/sensor/{track}"])


def test_the_watermark_passes_a_batch_only_when_all_its_output_is_acknowledged():
    processor, message_counts = create_processor(), []
    for position, track in ((5, "a"), (9, "b")):
        processor.process_batch(create_batch(track), position)
        message_counts.append(processor.outbox.accepted_count)
    first_count, total_count = message_counts
    watermark = 2
    for delivered_count, expected in ((first_count - 1, 2), (first_count, 5), (total_count - 1, 5), (total_count, 9)):
        processor.outbox.delivered_count = delivered_count
        watermark = processor.advance_watermark(watermark)
        assert watermark == expected


def test_a_replayed_batch_changes_the_state_and_is_neither_published_nor_counted():
    processor = create_processor()
    processor.replay_batch(create_batch("a"), 3)
    state = processor.create_state()
    assert (state.position, state.retained_tracks) == (3, ["a"])
    assert (processor.outbox.accepted_count, processor.reporter.counts.total()) == (0, 0)


def test_a_checkpoint_is_due_when_the_log_outgrows_the_last_one_or_the_model_changes():
    processor = create_processor()
    processor.record_checkpoint(size_bytes=500)
    assert not processor.is_checkpoint_due(499, min_bytes=100)
    assert processor.is_checkpoint_due(500, min_bytes=100)
    assert not processor.is_checkpoint_due(500, min_bytes=501)
    processor.reconfigure_engine(load_model("intent-paper"), None)
    assert not processor.is_checkpoint_due(0, min_bytes=100)
    processor.reconfigure_engine(load_model("autonomy-paper"), None)
    assert processor.is_checkpoint_due(0, min_bytes=100)
    processor.create_state()
    assert not processor.is_checkpoint_due(0, min_bytes=100)


def test_a_stage_change_in_parts_gives_the_same_beliefs_and_holds_back_the_watermark():
    outbox, topics, model = Outbox(), Topics(), load_model("uav")
    processor = BatchProcessor(Engine(model), outbox, topics, "json", OutcomeReporter(outbox, topics, "json"))
    processor.max_stage_rows = 3
    events = [*(Reading(f"uav-{k}", 1.0, {"range": 100 * k}) for k in range(7)), StageChange(None, 2.0, "S3")]
    steps = processor.process_batch(Batch(events, [""] * len(events)), 5)
    while processor.stage_remainder:
        outbox.delivered_count = outbox.accepted_count
        assert processor.advance_watermark(4) == 4
        steps += processor.process_batch(processor.stage_remainder, 5)
    outbox.delivered_count = outbox.accepted_count
    assert processor.advance_watermark(4) == 5
    assert [len(step) for _, step in steps] == [10, 3, 1]
    reference = Engine(model)
    assert [belief for _, step in steps for belief in step] == list(reference.step(events))
    assert processor.engine.snapshot() == reference.snapshot()
