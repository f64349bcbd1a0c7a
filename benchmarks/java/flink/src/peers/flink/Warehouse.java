package peers.flink;

import java.util.HashMap;
import java.util.Map;
import org.apache.flink.util.Collector;

/** One site under the adaptive method of docs/rfid.md, with its default settings, for reads that all have a signal. */
final class Warehouse {
    private static final long SECOND = 1_000_000;
    private static final long LONG_AGO = -(1L << 62);
    private static final int NO_SIGNAL = Short.MIN_VALUE;
    private static final int MIN_READS = 5;
    private static final int CLEAR = -6000;
    private static final int FRINGE = -6800;
    private static final int ENOUGH_TAGS = 16;
    private static final int SMALLEST_LOAD = 4;

    private final String site;
    private final long timeout;
    private final transient Collector<Jobs.Row> out;
    private final Map<String, Tag> tags = new HashMap<>();
    private final Map<String, Antenna[]> readers = new HashMap<>();
    private long nextSweep;
    private long opened = LONG_AGO;
    private int twice;
    private int thrice;
    private int loadSize;
    private long loadStart = LONG_AGO;
    private long loadRush = LONG_AGO;
    private long loadLast = LONG_AGO;
    private String loadEpc = "";

    private static final class Antenna {
        int taught;
        int arrivals;
        double level;
        double spread;
        double scatter;
        double pace;
        int edge;
        int refusals;
        long acceptedAt = LONG_AGO;
        long refusedAt = LONG_AGO;

        void learn(Tag tag, int signal, long gap) {
            acceptedAt = tag.last;
            double depth = level - tag.usual;
            if ((taught > 0 && tag.reads > 16 && depth > 2 * Math.max(spread, 200))
                    || (arrivals >= ENOUGH_TAGS && depth > Math.max(800, 4 * scatter))) {
                return;
            }
            taught = Math.min(taught + 1, 1024);
            refusals = 0;
            double weight = 1.0 / taught;
            level += (signal - level) * weight;
            spread += (Math.abs(signal - level) - spread) * weight;
            scatter += (Math.abs(tag.usual - level) - scatter) * weight;
            pace += (Math.min(gap, 5 * SECOND) - pace) * weight;
        }

        void refuse(long time) {
            if (time - refusedAt >= SECOND) {
                refusedAt = time;
                if (++refusals == 20) {
                    taught = arrivals = refusals = 0;
                }
            }
        }
    }

    private static final class Tag {
        String epc;
        String zone;
        String firstZone;
        String left;
        String rival;
        boolean observed;
        boolean faint;
        int reads;
        int gapMillis;
        int score;
        int usual;
        int burst;
        int peak = NO_SIGNAL;
        int doubt;
        int rivalReads;
        int rivalSignal;
        long first;
        long last;
        long burstStart = LONG_AGO;
        long peakAt = LONG_AGO;
        long since;
        long defended;
        long rivalSince;
    }

    Warehouse(String site, long timeout, Collector<Jobs.Row> out) {
        this.site = site;
        this.timeout = timeout;
        this.out = out;
    }

    void read(Rfid.Read read, String zone) {
        long time = read.time;
        if (time >= nextSweep) {
            tags.values().removeIf(tag -> expire(tag, time));
            nextSweep = time + timeout;
        }
        Tag tag = tags.get(read.epc);
        if (tag == null || expire(tag, time)) {
            tags.put(read.epc, tag = new Tag());
            tag.epc = read.epc;
            tag.firstZone = zone;
            tag.first = tag.last = time;
            opened = opened == LONG_AGO ? time : opened;
        }
        long gap = time - tag.last;
        if (tag.reads > 0) {
            tag.gapMillis += Math.floorDiv((int) (gap / 1000) - tag.gapMillis, Math.min(tag.reads, 8));
        }
        tag.last = time;
        tag.reads++;
        tag.usual = tag.reads == 1 ? read.signal : tag.usual + Math.floorDiv(read.signal - tag.usual, Math.min(tag.reads, 4));
        twice += tag.reads == 2 ? 1 : 0;
        thrice += tag.reads == 3 ? 1 : 0;
        if (twice >= 4096) {
            twice /= 2;
            thrice /= 2;
        }
        Antenna[] antennas = readers.computeIfAbsent(read.reader, reader -> new Antenna[33]);
        Antenna antenna = antennas[read.antenna] != null ? antennas[read.antenna] : (antennas[read.antenna] = new Antenna());
        if (tag.observed) {
            follow(tag, zone, read.signal);
        } else {
            judge(tag, zone, read.signal, gap, antenna);
        }
        if (tag.observed) {
            antenna.learn(tag, read.signal, gap);
        }
    }

    void end(long time) {
        for (Tag tag : tags.values()) {
            if (!expire(tag, time)) {
                emit("tag_states", tag, (tag.observed ? "observed," : "captured,") + tag.zone);
            }
        }
    }

    private boolean expire(Tag tag, long now) {
        long patience = tag.observed ? Math.min(Math.max(timeout, 3000L * tag.gapMillis), 3 * timeout) : timeout;
        if (now - tag.last <= patience) {
            return false;
        }
        if (tag.observed) {
            event(tag, "departed", tag.last, "timeout");
        } else {
            emit("tag_strays", tag, tag.first + "," + tag.last + ',' + tag.reads + (tag.faint ? ",faint" : ",few_reads"));
        }
        return true;
    }

    private int points(Tag tag, int signal, long gap, Antenna antenna) {
        double level = Double.POSITIVE_INFINITY;
        double spread = 0;
        double pace = SECOND / 2.0;
        double weak = FRINGE;
        double edge = NO_SIGNAL;
        if (antenna.taught > 0) {
            level = antenna.level;
            spread = Math.max(antenna.spread, 200);
            pace = antenna.pace;
            int highest = tag.last - antenna.acceptedAt > 2 * SECOND ? FRINGE : CLEAR;
            weak = Math.min(level - spread, highest);
            edge = level - Math.max(Math.max(800, 2 * spread), 5 * antenna.scatter) - 2400.0 / Math.max(antenna.arrivals, 1);
            edge = Math.min(highest, Math.max(edge, Math.min(level - 2 * spread, FRINGE)));
        }
        antenna.edge = (int) Math.floor(edge);
        if (twice >= 32 && (twice - thrice) * 32 <= twice && signal >= level - spread) {
            return 3;
        }
        if (signal > level) {
            return 2;
        }
        return tag.usual >= edge && (signal >= weak || gap <= 3 * pace) ? 1 : -1;
    }

    private static boolean keepsPace(Tag tag, Antenna antenna) {
        if (antenna.arrivals < ENOUGH_TAGS || tag.reads < MIN_READS || tag.reads > 2 * MIN_READS || tag.gapMillis <= 0) {
            return false;
        }
        long gap = 1000L * tag.gapMillis;
        if (tag.usual >= antenna.edge) {
            return gap <= 3 * antenna.pace;
        }
        return gap <= 2 * antenna.pace && tag.usual >= antenna.level - 5 * antenna.scatter;
    }

    private boolean ofLoadKind(Tag tag) {
        return tag.epc.regionMatches(0, loadEpc, 0, 8);
    }

    private void joinLoad(Tag tag) {
        long time = tag.last;
        boolean paused = time - loadLast > 2 * SECOND;
        boolean over = time - loadStart > 5 * SECOND;
        if ((paused && over) || ((paused || (loadSize < SMALLEST_LOAD && !over)) && !ofLoadKind(tag))) {
            loadEpc = tag.epc;
            loadStart = time;
            loadSize = 0;
        }
        if (loadSize == 0 || (loadSize < SMALLEST_LOAD && time - loadRush > SECOND / 4)) {
            loadRush = time;
            loadSize = 0;
        }
        loadSize += ofLoadKind(tag) ? 1 : 0;
        loadLast = time;
    }

    private void judge(Tag tag, String zone, int signal, long gap, Antenna antenna) {
        long time = tag.last;
        if (raisePeak(tag, signal)) {
            tag.zone = zone;
        }
        int points = points(tag, signal, gap, antenna);
        tag.score = Math.max(-MIN_READS, (points > 1 ? Math.max(tag.score, 0) : tag.score) + points);
        if (time - tag.burstStart > SECOND || antenna.acceptedAt >= tag.burstStart) {
            tag.burst = 0;
            tag.burstStart = time;
        }
        tag.burst++;
        boolean clear = points > 0 && signal >= (antenna.taught > 0 ? Math.min(CLEAR, antenna.level - 600) : FRINGE);
        if (clear && tag.reads == 1) {
            joinLoad(tag);
        }

        String reason;
        if (tag.score >= MIN_READS && tag.reads >= 2) {
            reason = tag.reads >= MIN_READS ? "reads" : "signal";
        } else if (tag.burst >= 2 * MIN_READS || keepsPace(tag, antenna)) {
            reason = "steady";
        } else if (clear && loadSize >= SMALLEST_LOAD && time - loadStart <= 5 * SECOND && ofLoadKind(tag)) {
            reason = "load";
        } else {
            tag.faint = points < 0 || tag.reads >= MIN_READS;
            if (tag.reads == MIN_READS && 1000L * tag.gapMillis <= 3 * antenna.pace) {
                antenna.refuse(time);
            }
            return;
        }
        boolean wasThere = tag.first - opened <= SECOND && time - opened <= 3 * SECOND && tag.zone.equals(tag.firstZone);
        tag.observed = true;
        tag.defended = time;
        tag.since = wasThere ? tag.first : time;
        event(tag, "arrived", tag.since, reason);
        antenna.arrivals++;
    }

    private void follow(Tag tag, String zone, int signal) {
        long time = tag.last;
        if (time - tag.defended > 10 * SECOND) {
            tag.doubt = 0;
        }
        if (zone.equals(tag.zone)) {
            raisePeak(tag, signal);
            if (tag.rivalReads == 0 || signal + 300 >= tag.rivalSignal) {
                if (tag.rivalReads > 0 && tag.rivalSignal + 600 >= tag.peak) {
                    tag.doubt = Math.min(tag.doubt + 1, 8);
                }
                tag.rivalReads = 0;
                tag.defended = time;
            }
            return;
        }
        if (tag.rivalReads > 0 && !zone.equals(tag.rival)) {
            if (signal <= tag.rivalSignal + 300 && time - tag.rivalSince <= 2 * SECOND) {
                return;
            }
            tag.rivalReads = 0;
        }
        if (tag.rivalReads++ == 0) {
            tag.rival = zone;
            tag.rivalSince = time;
            tag.rivalSignal = signal;
        }
        tag.rivalSignal += Math.floorDiv(signal - tag.rivalSignal, tag.rivalReads);
        boolean stronger = tag.rivalReads >= 2 + tag.doubt / 2 && tag.rivalSignal > tag.peak + 600;
        if (!stronger && (tag.rivalReads < 3 + tag.doubt || time - tag.defended <= 2 * SECOND + tag.doubt * SECOND / 2)) {
            return;
        }
        if (zone.equals(tag.left) && time - tag.since <= 10 * SECOND) {
            tag.doubt = 8;
        }
        tag.left = tag.zone;
        tag.zone = zone;
        tag.since = tag.rivalSince;
        tag.rivalReads = 0;
        tag.peak = tag.rivalSignal;
        tag.peakAt = tag.defended = time;
        event(tag, "moved", tag.since, stronger ? "stronger" : "lost");
    }

    private static boolean raisePeak(Tag tag, int signal) {
        if (signal < tag.peak && tag.last - tag.peakAt <= 2 * SECOND) {
            return false;
        }
        tag.peak = signal;
        tag.peakAt = tag.last;
        return true;
    }

    private void event(Tag tag, String event, long time, String reason) {
        emit("tag_events", tag, event + ',' + tag.zone + ',' + time + ',' + reason);
    }

    private void emit(String table, Tag tag, String cells) {
        out.collect(new Jobs.Row(table, site + ',' + tag.epc + ',' + cells));
    }
}
