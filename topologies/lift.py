"""The lift topology."""

import streamparse

from stormsift.bolts.detectors import LiftBolt
from stormsift.bolts.sink import SinkBolt
from stormsift.spouts.activemq import ActiveMQSpout
from stormsift.topologies import BY_PARTITION, configuration


class Lift(streamparse.Topology):  # type: ignore[misc]
    config = configuration("lift")
    spout = ActiveMQSpout.spec()
    detector = LiftBolt.spec(inputs={spout: BY_PARTITION}, par=2)
    sink = SinkBolt.spec(inputs={detector: BY_PARTITION}, par=2)
