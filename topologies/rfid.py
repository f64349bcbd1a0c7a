"""The rfid topology."""

import streamparse

from stormsift.bolts.detectors import RfidBolt
from stormsift.bolts.sink import SinkBolt
from stormsift.spouts.activemq import ActiveMQSpout
from stormsift.topologies import BY_PARTITION, configuration


class Rfid(streamparse.Topology):  # type: ignore[misc]
    config = configuration("rfid")
    spout = ActiveMQSpout.spec()
    detector = RfidBolt.spec(inputs={spout: BY_PARTITION}, par=2)
    sink = SinkBolt.spec(inputs={detector: BY_PARTITION}, par=2)
