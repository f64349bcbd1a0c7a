package peers.flink;

import static peers.flink.Lift.LONG_AGO;
import static peers.flink.Lift.MINUTE;
import static peers.flink.Lift.SECOND;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;

/** One site's rules about sensors. A silence is noticed at the sensor's next reading or at the end, so none needs a timer. */
final class Machinery {
    private final Lift.Matches matches;
    private final Map<String, Sensor> sensors = new HashMap<>();
    private final Map<String, Ropes> groups = new HashMap<>();
    private long readings;

    /** `first` and `last` number its records. */
    private record Span(long start, long end, long first, long last) {}

    /** A rule of the form TSEQ(a, a, 20s, 5min) that stays quiet after a match until it is cleared. */
    private final class Repeat {
        final List<Span> waiting = new ArrayList<>();
        boolean raised;

        void take(String rule, String sensor, Span next) {
            waiting.removeIf(span -> next.end - span.end > 5 * MINUTE);
            for (Iterator<Span> spans = waiting.iterator(); spans.hasNext(); ) {
                Span span = spans.next();
                if (next.first > span.last && next.end - span.end >= 20 * SECOND) {
                    spans.remove();
                    if (!raised) {
                        matches.add(rule, sensor, span.start, next.end);
                    }
                    raised = true;
                    return;
                }
            }
            waiting.add(next);
        }
    }

    private static final class Sensor {
        String name;
        String type;
        Ropes group;
        long heard;
        Repeat fault;
        Repeat disagreement;
        List<Span> votes;
    }

    /** The partial matches of `outvoted`: the newest single reading, and the newest two that agree. */
    private static final class Ropes {
        String name;
        Sensor single;
        double singleValue;
        long singleTime = LONG_AGO;
        long singleNumber;
        double pairValue;
        long pairTime = LONG_AGO;
        long pairNumber;
    }

    Machinery(Lift.Matches matches) {
        this.matches = matches;
    }

    void expect(String name, String group, String type, long time) {
        Sensor sensor = new Sensor();
        sensor.name = name;
        sensor.type = type.intern();
        sensor.heard = time;
        sensor.group = groups.computeIfAbsent(group, unused -> new Ropes());
        sensor.group.name = group;
        sensors.put(name, sensor);
    }

    void read(String name, double value, long time) {
        Sensor sensor = sensors.get(name);
        readings++;
        noteSilence(sensor, time);
        sensor.heard = time;
        switch (sensor.type) {
            case "rope_tension" -> {
                watch(sensor, "rope_overload", value > 700, value <= 670, time);
                if (value <= 670) {
                    vote(sensor, value, time);
                }
            }
            case "water_level" -> watch(sensor, "level_deviation", value < 3.4 || value > 3.6, value >= 3.45 && value <= 3.55, time);
            case "oil_temperature" -> watch(sensor, "oil_pump_hot", value > 70, value <= 65, time);
            default -> { }
        }
    }

    void end(long time) {
        sensors.values().forEach(sensor -> noteSilence(sensor, time));
    }

    private void noteSilence(Sensor sensor, long now) {
        if (now - sensor.heard > 5 * MINUTE) {
            matches.add("sensor_silent", sensor.name, sensor.heard, sensor.heard + 5 * MINUTE);
        }
    }

    private void watch(Sensor sensor, String rule, boolean faulty, boolean normal, long time) {
        if (normal) {
            sensor.fault = null;
        } else if (faulty) {
            sensor.fault = sensor.fault == null ? new Repeat() : sensor.fault;
            sensor.fault.take(rule, sensor.name, new Span(time, time, readings, readings));
        }
    }

    private void vote(Sensor sensor, double value, long time) {
        Ropes ropes = sensor.group;
        if (time - ropes.pairTime <= 2 * MINUTE && Math.abs(value - ropes.pairValue) > 60) {
            matches.add("outvoted", ropes.name, ropes.pairTime, time);
            outvoted(sensor, new Span(ropes.pairTime, time, ropes.pairNumber, readings));
            ropes.pairTime = LONG_AGO;
        } else if (time - ropes.singleTime <= 2 * MINUTE && Math.abs(ropes.singleValue - value) <= 20 && ropes.single != sensor) {
            ropes.pairValue = value;
            ropes.pairTime = ropes.singleTime;
            ropes.pairNumber = ropes.singleNumber;
            ropes.singleTime = LONG_AGO;
        } else {
            ropes.single = sensor;
            ropes.singleValue = value;
            ropes.singleTime = time;
            ropes.singleNumber = readings;
        }
    }

    private void outvoted(Sensor sensor, Span vote) {
        if (sensor.votes == null) {
            sensor.votes = new ArrayList<>();
            sensor.disagreement = new Repeat();
        }
        if (sensor.votes.removeIf(earlier -> earlier.start + 5 * MINUTE < vote.end)) {
            sensor.disagreement.raised = false;
        }
        sensor.votes.removeIf(earlier -> vote.first > earlier.last);
        sensor.votes.add(vote);
        sensor.disagreement.take("sensor_disagrees", sensor.name, vote);
    }
}
