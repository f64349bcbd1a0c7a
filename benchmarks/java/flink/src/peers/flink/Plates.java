package peers.flink;

import java.io.IOException;
import java.nio.file.Path;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.core.memory.DataInputView;
import org.apache.flink.core.memory.DataOutputView;
import org.apache.flink.types.StringValue;
import org.apache.flink.types.Value;
import org.apache.flink.util.Collector;
import peers.Roads;
import peers.Sighting;

/** Cloned plates: every conflict. It sets no timers, so a plate that is never seen again is never forgotten. */
public final class Plates extends RichFlatMapFunction<Plates.Seen, Jobs.Row> {
    private final String folder;
    private transient Roads roads;
    private transient ValueState<long[]> state;

    public static final class Seen extends Sighting implements Value {
        @Override
        public void write(DataOutputView out) throws IOException {
            StringValue.writeString(plate, out);
            StringValue.writeString(camera, out);
            out.writeLong(time);
        }

        @Override
        public void read(DataInputView in) throws IOException {
            plate = StringValue.readString(in);
            camera = StringValue.readString(in);
            time = in.readLong();
        }
    }

    private Plates(String folder) {
        this.folder = folder;
    }

    @Override
    public void open(OpenContext context) throws IOException {
        roads = new Roads(Path.of(folder, "limits.csv"));
        state = getRuntimeContext().getState(new ValueStateDescriptor<>("history", PrimitiveArrayTypeInfo.LONG_PRIMITIVE_ARRAY_TYPE_INFO));
    }

    @Override
    public void flatMap(Seen seen, Collector<Jobs.Row> out) throws IOException {
        long[] held = state.value();
        long[] history = roads.see(held, seen.camera, seen.time, (first, firstTime, second, secondTime) ->
            out.collect(new Jobs.Row("plate_conflicts", seen.plate + ',' + first + ',' + firstTime + ',' + second + ',' + secondTime)));
        if (history != held) {  // heap state is changed in place, which spares a second look-up
            state.update(history);
        }
    }

    public static void main(String[] args) throws Exception {
        Jobs.store(Jobs.keyed(Jobs.records(Path.of(args[0]), Seen::new), seen -> seen.plate).flatMap(new Plates(args[0])), args[1]);
    }
}
