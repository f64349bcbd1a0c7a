package peers.esper;

import com.espertech.esper.common.client.EPCompiled;
import com.espertech.esper.common.client.EventSender;
import com.espertech.esper.common.client.configuration.Configuration;
import com.espertech.esper.compiler.client.CompilerArguments;
import com.espertech.esper.compiler.client.EPCompilerProvider;
import com.espertech.esper.runtime.client.EPRuntime;
import com.espertech.esper.runtime.client.EPRuntimeProvider;
import com.espertech.esper.runtime.client.EPStatement;
import java.util.HashMap;
import java.util.Map;
import peers.Contest;
import peers.Contest.Event;
import peers.Contest.Tally;

/** Row patterns behind Esper's filter index, with subscribers, and with the locks and timer that one thread can spare off. */
public final class Esper implements Contest.Engine {
    private static final String RULE = """
        select started, stopped from Event(type in ('start-%1$d', 'stop-%1$d'))
        match_recognize (
            partition by sensor
            measures A as started, B as stopped
            pattern (A B)
            define A as A.type = 'start-%1$d', B as B.type = 'stop-%1$d' and B.millis - A.millis <= %2$d
        );
        """;

    private final Configuration configuration = new Configuration();
    private final Map<Integer, EPCompiled> compiled = new HashMap<>();

    public record Subscriber(Tally tally) {
        public void update(Event started, Event stopped) {
            tally.add(started.millis, stopped.millis);
        }
    }

    private Esper() {
        configuration.getCommon().addEventType("Event", Event.class);
        configuration.getCompiler().getByteCode().setAllowSubscriber(true);
        configuration.getRuntime().getExecution().setDisableLocking(true);
        configuration.getRuntime().getThreading().setInternalTimerEnabled(false);
        configuration.getRuntime().getThreading().setListenerDispatchPreserveOrder(false);
        configuration.getRuntime().getThreading().setInsertIntoDispatchPreserveOrder(false);
    }

    @Override
    public long detect(Event[] events, int rules, Tally tally) throws Exception {
        if (!compiled.containsKey(rules)) {
            StringBuilder module = new StringBuilder();
            for (int rule = 0; rule < rules; rule++) {
                module.append(RULE.formatted(rule, Contest.WINDOW_MILLIS));
            }
            compiled.put(rules, EPCompilerProvider.getCompiler().compile(module.toString(), new CompilerArguments(configuration)));
        }
        // One runtime throughout, so that a later pass runs the classes that the JIT has already compiled.
        EPRuntime runtime = EPRuntimeProvider.getDefaultRuntime(configuration);
        for (EPStatement statement : runtime.getDeploymentService().deploy(compiled.get(rules)).getStatements()) {
            statement.setSubscriber(new Subscriber(tally));
        }
        EventSender sender = runtime.getEventService().getEventSender("Event");
        long start = System.nanoTime();
        for (Event event : events) {
            sender.sendEvent(event);
        }
        long nanos = System.nanoTime() - start;
        runtime.getDeploymentService().undeployAll();
        return nanos;
    }

    public static void main(String[] args) throws Exception {
        Contest.run(new Esper(), args);
    }
}
