package peers.siddhi;

import io.siddhi.core.SiddhiAppRuntime;
import io.siddhi.core.SiddhiManager;
import io.siddhi.core.event.Event;
import io.siddhi.core.stream.input.InputHandler;
import io.siddhi.core.stream.output.StreamCallback;
import peers.Contest;

/** A sequence per rule, in a partition by sensor that only the rule's own records reach. */
public final class Siddhi implements Contest.Engine {
    private static final String RULE = """
        from Records[type == 'start-%1$d' or type == 'stop-%1$d'] select * insert into Rule%1$d;
        partition with (sensor of Rule%1$d) begin
            from every a=Rule%1$d[type == 'start-%1$d'], b=Rule%1$d[type == 'stop-%1$d' and millis - a.millis <= %2$d]
            select a.millis as started, b.millis as stopped insert into Matches;
        end;
        """;

    @Override
    public long detect(Contest.Event[] events, int rules, Contest.Tally tally) throws InterruptedException {
        StringBuilder app = new StringBuilder("define stream Records (sensor string, type string, value double, millis long);");
        for (int rule = 0; rule < rules; rule++) {
            app.append(RULE.formatted(rule, Contest.WINDOW_MILLIS));
        }
        SiddhiAppRuntime runtime = new SiddhiManager().createSiddhiAppRuntime(app.toString());
        runtime.addCallback("Matches", new StreamCallback() {
            @Override
            public void receive(Event[] matches) {
                for (Event match : matches) {
                    tally.add((Long) match.getData(0), (Long) match.getData(1));
                }
            }
        });
        Event[] own = new Event[events.length];
        for (int i = 0; i < own.length; i++) {
            Contest.Event event = events[i];
            own[i] = new Event(event.millis, new Object[] {event.sensor, event.type, event.value, event.millis});
        }
        InputHandler input = runtime.getInputHandler("Records");
        runtime.start();
        long start = System.nanoTime();
        for (Event event : own) {
            input.send(event);
        }
        long nanos = System.nanoTime() - start;
        runtime.shutdown();
        return nanos;
    }

    public static void main(String[] args) throws Exception {
        Contest.run(new Siddhi(), args);
    }
}
