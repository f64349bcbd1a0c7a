package peers.flink;

import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;
import peers.Csv;
import peers.JsonRecord;

/** The rules of config/lift.rules, each coded by hand. The key is the site, since some rules span all of it. */
public final class Lift extends KeyedProcessFunction<String, Lift.Report, Jobs.Row> {
    static final long SECOND = 1_000_000;
    static final long MINUTE = 60 * SECOND;
    static final long LONG_AGO = -(1L << 62);

    private final String folder;
    private transient List<Map<String, String>> listed;
    private transient ValueState<Site> state;
    private transient long newest;

    public static final class Report extends JsonRecord {
        public String site;
        public String sensor;
        public String object;
        public double value;

        @Override
        protected void take(String field, JsonParser json) throws IOException {
            switch (field) {
                case "site" -> site = json.getText();
                case "sensor" -> sensor = json.getText();
                case "object" -> object = json.getText();
                case "value" -> value = json.getDoubleValue();
                default -> json.skipChildren();
            }
        }
    }

    interface Matches {
        void add(String rule, String key, long start, long end);
    }

    private record Site(Map<String, String> placeOfReader, Ships ships, Machinery machinery) {}

    private Lift(String folder) {
        this.folder = folder;
    }

    @Override
    public void open(OpenContext context) throws IOException {
        listed = Csv.read(Path.of(folder, "sensors.csv"));
        state = getRuntimeContext().getState(new ValueStateDescriptor<>("site", Types.GENERIC(Site.class)));
    }

    @Override
    public void processElement(Report report, Context context, Collector<Jobs.Row> out) throws IOException {
        Site site = state.value();
        if (site == null) {
            state.update(site = begin(report.site, report.time, out));
            context.timerService().registerEventTimeTimer(Jobs.END_OF_INPUT);
        }
        newest = report.time;
        if (report.object != null) {
            site.ships.read(report.object, site.placeOfReader.get(report.sensor), report.time);
        } else {
            site.machinery.read(report.sensor, report.value, report.time);
        }
    }

    @Override
    public void onTimer(long end, OnTimerContext context, Collector<Jobs.Row> out) throws IOException {
        state.value().ships.fireBefore(newest + 1);
        state.value().machinery.end(newest + 1);
    }

    private Site begin(String name, long time, Collector<Jobs.Row> out) {
        Matches matches = (rule, key, start, end) ->
            out.collect(new Jobs.Row("lift_matches", name + ',' + rule + ",\"" + key + "\"," + start + ',' + end));
        Site site = new Site(new HashMap<>(), new Ships(matches, time), new Machinery(matches));
        for (Map<String, String> row : listed) {
            if (row.get("site").equals(name) && row.get("type").equals("ship")) {
                site.placeOfReader.put(row.get("sensor"), row.get("group"));
            } else if (row.get("site").equals(name)) {
                site.machinery.expect(row.get("sensor"), row.get("group"), row.get("type"), time);
            }
        }
        return site;
    }

    public static void main(String[] args) throws Exception {
        Jobs.store(Jobs.keyed(Jobs.records(Path.of(args[0]), Report::new), report -> report.site).process(new Lift(args[0])), args[1]);
    }
}
