package peers.storm;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichBolt;
import org.apache.storm.tuple.Tuple;
import org.postgresql.ds.PGSimpleDataSource;

/** Commits whatever has gathered during the last commit, so that it is prompt when idle and batches under load. */
final class StoreBolt extends BaseRichBolt {
    private final String url;
    private final String passwordFile;
    private transient BlockingQueue<Tuple> waiting;

    StoreBolt(String url, String passwordFile) {
        this.url = url;
        this.passwordFile = passwordFile;
    }

    @Override
    public void prepare(Map<String, Object> config, TopologyContext context, OutputCollector collector) {
        waiting = new LinkedBlockingQueue<>();
        new Thread(() -> {
            try {
                write(collector);
            } catch (IOException | SQLException | InterruptedException error) {
                throw new IllegalStateException(error);
            }
        }).start();
    }

    @Override
    public void execute(Tuple conflict) {
        waiting.add(conflict);
    }

    private void write(OutputCollector collector) throws IOException, SQLException, InterruptedException {
        PGSimpleDataSource source = new PGSimpleDataSource();
        source.setUrl(url);
        source.setReWriteBatchedInserts(true);
        Connection database = source.getConnection("stormsift", Files.readString(Path.of(passwordFile)));
        database.setAutoCommit(false);
        PreparedStatement insert = database.prepareStatement("INSERT INTO conflicts VALUES (?, ?, ?, ?, ?)");
        for (List<Tuple> batch = new ArrayList<>(); ; batch.clear()) {
            batch.add(waiting.take());
            waiting.drainTo(batch);
            for (Tuple conflict : batch) {
                for (int i = 0; i < conflict.size(); i++) {
                    insert.setObject(i + 1, conflict.getValue(i));
                }
                insert.addBatch();
            }
            insert.executeBatch();
            database.commit();
            batch.forEach(collector::ack);
            collector.flush();  // Storm's own timer flushes only the executor's thread
        }
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {}
}
