package peers.flink;

import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.api.java.typeutils.TypeExtractor;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.PipelineOptions;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.SimpleStreamFormat;
import org.apache.flink.core.fs.FSDataInputStream;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamUtils;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.function.SerializableSupplier;
import peers.JsonRecord;

/** What the jobs share. Each takes a simulator's folder and a folder for its results. */
public final class Jobs {
    /**
     * The number of keyed tasks behind a shuffle. With 0 there is no shuffle: Flink's fetcher thread parses, and one
     * chained task does the rest, so that no record is ever serialised.
     */
    static final int TASKS = Integer.getInteger("tasks", 0);

    /** The time of the watermark that follows the last record. */
    static final long END_OF_INPUT = Long.MAX_VALUE;

    public record Row(String table, String line) {}

    private Jobs() {}

    /** Heap state and no checkpoints, which are Flink's defaults and its fastest settings. */
    static StreamExecutionEnvironment environment() {
        Configuration configuration = new Configuration();
        configuration.set(PipelineOptions.OBJECT_REUSE, true);
        return StreamExecutionEnvironment.createLocalEnvironment(1, configuration);
    }

    /** One reader, because the order of the file is the order of time. So nothing needs a watermark before the last. */
    static <T extends JsonRecord> DataStream<T> records(Path folder, SerializableSupplier<T> blank) {
        org.apache.flink.core.fs.Path file = new org.apache.flink.core.fs.Path(folder.resolve("records.jsonl").toUri());
        FileSource<T> source = FileSource.forRecordStreamFormat(new JsonLines<>(blank), file).build();
        return environment().fromSource(source, WatermarkStrategy.noWatermarks(), "records").setParallelism(1);
    }

    static <T> KeyedStream<T, String> keyed(DataStream<T> records, KeySelector<T, String> key) {
        if (TASKS == 0) {
            return DataStreamUtils.reinterpretAsKeyedStream(records, key, Types.STRING);
        }
        records.getExecutionEnvironment().setParallelism(TASKS);
        return records.keyBy(key, Types.STRING);
    }

    /** Runs the job. */
    static void store(DataStream<Row> rows, String folder) throws Exception {
        rows.sinkTo(new CsvFiles(folder));
        rows.getExecutionEnvironment().execute();
    }

    private static final class JsonLines<T extends JsonRecord> extends SimpleStreamFormat<T> {
        private final SerializableSupplier<T> blank;

        JsonLines(SerializableSupplier<T> blank) {
            this.blank = blank;
        }

        @Override
        public Reader<T> createReader(Configuration configuration, FSDataInputStream stream) throws IOException {
            JsonParser parser = JsonRecord.JSON.createParser(stream);
            return new Reader<>() {
                @Override
                public T read() throws IOException {
                    T record = blank.get();
                    return record.parse(parser) ? record : null;
                }

                @Override
                public void close() throws IOException {
                    parser.close();
                }
            };
        }

        @Override
        public TypeInformation<T> getProducedType() {
            return TypeExtractor.getForObject(blank.get());
        }
    }

    /** A buffered file per table and task, without the renames and syncs of Flink's own file sink. */
    private record CsvFiles(String folder) implements Sink<Row> {
        @Override
        public SinkWriter<Row> createWriter(WriterInitContext task) {
            String ending = "-" + task.getTaskInfo().getIndexOfThisSubtask() + ".csv";
            Map<String, Writer> files = new HashMap<>();
            return new SinkWriter<>() {
                @Override
                public void write(Row row, Context context) throws IOException {
                    Writer file = files.get(row.table);
                    if (file == null) {
                        files.put(row.table, file = Files.newBufferedWriter(Path.of(folder, row.table + ending)));
                    }
                    file.write(row.line);
                    file.write('\n');
                }

                @Override
                public void flush(boolean endOfInput) {}

                @Override
                public void close() throws IOException {
                    for (Writer file : files.values()) {
                        file.close();
                    }
                }
            };
        }
    }
}
