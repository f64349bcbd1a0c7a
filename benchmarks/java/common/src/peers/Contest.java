package peers;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Times a rule engine on records in memory. Rule k matches, per sensor, a record of type stop-k that follows the
 * newest unused record of type start-k within the window.
 */
public final class Contest {
    public static final long WINDOW_MILLIS = 60_000;

    private Contest() {}

    /** A bean with a getter per field, which engines compile their access to. */
    public static final class Event {
        public String sensor;
        public String type;
        public double value;
        public long millis;

        public String getSensor() { return sensor; }
        public String getType() { return type; }
        public double getValue() { return value; }
        public long getMillis() { return millis; }
    }

    /** What an engine found, in a form that can be compared without storing it. */
    public static final class Tally {
        public long matches;
        public long spanMillis;

        public void add(long start, long end) {
            matches++;
            spanMillis += end - start;
        }
    }

    public interface Engine {
        /** Deploys the rules afresh and feeds every event. Returns the nanoseconds of the feeding alone. */
        long detect(Event[] events, int rules, Tally tally) throws Exception;
    }

    /** Arguments: the number of passes, then a file and its number of rules for each cell. Prints a line per pass. */
    public static void run(Engine engine, String[] args) throws Exception {
        for (int cell = 1; cell < args.length; cell += 2) {
            Event[] events = load(Path.of(args[cell]));
            for (int pass = 0; pass < Integer.parseInt(args[0]); pass++) {
                Tally tally = new Tally();
                System.gc();
                long nanos = engine.detect(events, Integer.parseInt(args[cell + 1]), tally);
                System.out.println("pass " + nanos + " " + tally.matches + " " + tally.spanMillis);
            }
        }
        System.exit(0);
    }

    /** Equal texts share one String, so that its hash is computed once and comparing it is cheap. */
    private static Event[] load(Path path) throws IOException {
        List<String> lines = Files.readAllLines(path);
        Map<String, String> texts = new HashMap<>();
        Event[] events = new Event[lines.size()];
        for (int i = 0; i < events.length; i++) {
            String[] cells = lines.get(i).split(",");
            Event event = events[i] = new Event();
            event.sensor = texts.computeIfAbsent(cells[0], String::intern);
            event.type = texts.computeIfAbsent(cells[1], String::intern);
            event.value = Double.parseDouble(cells[2]);
            event.millis = Long.parseLong(cells[3]);
        }
        return events;
    }
}
