import pytest

from stormsift.broker.consumer import Consumer
from stormsift.broker.publisher import ID, Publisher
from stormsift.broker.session import RefusedError, Session
from stormsift.errors import UnavailableError
from stormsift.settings.services import Broker
from tests.harness import cli


@pytest.fixture
def settings(broker):
    return Broker(**broker.settings)


def take(consumer, count):
    messages = []
    while len(messages) < count:
        messages += consumer.take(0.1, 1 << 20)
    return messages


def test_a_resend_after_a_lost_confirmation_has_the_same_id(broker, settings, monkeypatch):
    queue, commit, lost = broker.new_queue(), Publisher._commit, [UnavailableError("the receipt was lost")]

    def unconfirmed_once(*arguments):
        commit(*arguments)
        if lost:
            raise lost.pop()

    monkeypatch.setattr(Publisher, "_commit", unconfirmed_once)
    with Publisher(settings) as publisher:
        publisher.send(queue, [(b"one", {}), (b"two", {})])
    consumer = Consumer(settings, queue)
    messages = take(consumer, 4)
    consumer.close()
    assert [message.body for message in messages] == [b"one", b"two"] * 2
    assert len({message.id for message in messages}) == 2
    assert all(message.id == message.headers[ID] and message.headers["persistent"] == "true" for message in messages)


def test_what_is_not_acknowledged_comes_again_in_order(broker, settings):
    queue, bodies = broker.new_queue(), [b"%d" % number for number in range(300)]
    with Publisher(settings) as publisher:
        publisher.send(queue, [(body, {}) for body in bodies])
    consumer = Consumer(settings, queue)
    consumer.acknowledge(take(consumer, 300)[:100], step=7)
    while consumer.confirmed != 7:
        consumer.take(0.1, 1)
    with pytest.raises(UnavailableError, match="already connected"):
        Consumer(settings, queue).take(0.1, 1)
    consumer.close()
    with Session(settings) as session:
        assert session.depth(queue) == 200
    assert [frame.body for frame in broker.drain(queue)] == bodies[100:]


def test_a_send_that_the_account_may_not_make_is_not_confirmed(settings):
    with Publisher(settings) as publisher, pytest.raises(RefusedError):
        publisher.send("not.ours", [(b"x", {})])
    assert publisher.confirmed == 0


def test_send_sorts_and_batches(broker, servers, tmp_path):
    queue = broker.new_queue()
    (tmp_path / "reads.csv").write_text("epc,time\n" + "".join(f"E{s},2024-03-01T08:00:0{s}Z\n" for s in (3, 1, 2)))
    options = ["--config", servers.settings_file, "--set", f"rfid.queues={queue}", "--batch", 1]
    for order, flags in {"123": [], "312": ["--as-is"]}.items():
        assert "Sent 3 records" in cli("send", "rfid", tmp_path / "reads.csv", *options, *flags).err
        bodies = [frame.body for frame in broker.drain(queue)]
        assert [f"E{number}".encode() in body for number, body in zip(order, bodies, strict=True)] == [True] * 3
