"""The plates topology."""

import streamparse

from stormsift.bolts.detectors import PlatesBolt
from stormsift.bolts.sink import SinkBolt
from stormsift.spouts.activemq import ActiveMQSpout
from stormsift.topologies import BY_PARTITION, configuration


class Plates(streamparse.Topology):  # type: ignore[misc]
    config = configuration("plates")
    spout = ActiveMQSpout.spec()
    detector = PlatesBolt.spec(inputs={spout: BY_PARTITION}, par=2)
    sink = SinkBolt.spec(inputs={detector: BY_PARTITION}, par=2)
