"""The telemetry topology."""

import streamparse

from stormsift.bolts.detectors import TelemetryBolt
from stormsift.bolts.sink import SinkBolt
from stormsift.spouts.activemq import ActiveMQSpout
from stormsift.topologies import BY_PARTITION, configuration


class Telemetry(streamparse.Topology):  # type: ignore[misc]
    config = configuration("telemetry")
    spout = ActiveMQSpout.spec()
    detector = TelemetryBolt.spec(inputs={spout: BY_PARTITION}, par=2)
    sink = SinkBolt.spec(inputs={detector: BY_PARTITION}, par=2)
