package peers.flink;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.cep.CEP;
import org.apache.flink.cep.functions.PatternProcessFunction;
import org.apache.flink.cep.pattern.Pattern;
import org.apache.flink.cep.pattern.conditions.SimpleCondition;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamUtils;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.util.Collector;
import peers.Contest;
import peers.Contest.Event;

/**
 * FlinkCEP. The rules have one form, so one operator keyed by rule and sensor serves them all, which is far cheaper
 * than an operator each. Records come in order, so it takes them in processing time and does not sort them.
 */
public final class Cep implements Contest.Engine {
    // The job runs in this JVM, so it reaches these without serialising them.
    private static Event[] events;
    private static Contest.Tally tally;
    private static final Map<String, Integer> RULE_OF_TYPE = new HashMap<>();
    private static volatile long start;
    private static volatile long end;

    @Override
    public long detect(Event[] input, int rules, Contest.Tally found) throws Exception {
        events = input;
        tally = found;
        RULE_OF_TYPE.clear();
        for (int rule = 0; rule < rules; rule++) {
            RULE_OF_TYPE.put("start-" + rule, rule);
            RULE_OF_TYPE.put("stop-" + rule, rule);
        }
        StreamExecutionEnvironment environment = Jobs.environment();
        DataStream<Event> relevant = environment.fromSequence(0, 0)
            .flatMap(Cep::feed, Types.POJO(Event.class))
            .filter(event -> RULE_OF_TYPE.containsKey(event.type));
        Pattern<Event, Event> pattern = Pattern.<Event>begin("a")
            .where(SimpleCondition.of(event -> event.type.startsWith("start")))
            .next("b")
            .where(SimpleCondition.of(event -> event.type.startsWith("stop")));
        CEP.pattern(DataStreamUtils.reinterpretAsKeyedStream(relevant, Cep::key, Types.STRING), pattern)
            .inProcessingTime()
            .process(new Count())
            .sinkTo(new DiscardingSink<>());
        environment.execute();
        return end - start;
    }

    /** Every operator is chained to this one, so the last record is done with when `collect` returns. */
    private static void feed(Long unused, Collector<Event> out) {
        start = System.nanoTime();
        for (Event event : events) {
            out.collect(event);
        }
        end = System.nanoTime();
    }

    private static String key(Event event) {
        return event.sensor + ' ' + RULE_OF_TYPE.get(event.type);
    }

    private static final class Count extends PatternProcessFunction<Event, Long> {
        @Override
        public void processMatch(Map<String, List<Event>> match, Context context, Collector<Long> out) {
            long started = match.get("a").get(0).millis;
            long stopped = match.get("b").get(0).millis;
            if (stopped - started <= Contest.WINDOW_MILLIS) {
                tally.add(started, stopped);
            }
        }
    }

    public static void main(String[] args) throws Exception {
        Contest.run(new Cep(), args);
    }
}
