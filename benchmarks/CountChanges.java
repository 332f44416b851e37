import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import java.lang.management.ManagementFactory;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * Runs Debezium's embedded engine until it delivers a given row of the table `marks`, and prints
 * the number of changes to `orders` and the milliseconds up to then. Arguments: port, database,
 * mark. Its position is kept in the working directory.
 */
public class CountChanges {
    public static void main(String[] args) throws Exception {
        int mark = Integer.parseInt(args[2]);
        var changes = new AtomicLong();
        var reached = new CompletableFuture<Long>();

        var engine = DebeziumEngine.create(Connect.class)
            .using(settings(args[0], args[1]))
            .using((success, message, error) ->
                reached.completeExceptionally(new IllegalStateException(message, error)))
            .notifying((events, committer) -> {
                boolean marked = false;
                for (var event : events) {
                    SourceRecord record = event.value();
                    if (record.topic().endsWith(".orders")) {
                        changes.incrementAndGet();
                    } else if (record.topic().endsWith(".marks")) {
                        marked |= ((Struct) record.key()).getInt32("id") == mark;
                    }
                    committer.markProcessed(event);
                }
                committer.markBatchFinished();
                if (marked) {
                    reached.complete(ManagementFactory.getRuntimeMXBean().getUptime());
                }
            })
            .build();

        var runner = new Thread(engine);
        runner.setDaemon(true);
        runner.start();
        long milliseconds = reached.get();
        engine.close();
        System.out.println(changes + " " + milliseconds);
        System.exit(0);
    }

    static Properties settings(String port, String database) {
        var settings = new Properties();
        settings.put("name", "bench");
        settings.put("topic.prefix", "bench");
        settings.put("connector.class", "io.debezium.connector.mysql.MySqlConnector");
        settings.put("database.hostname", "127.0.0.1");
        settings.put("database.port", port);
        settings.put("database.user", "reader");
        settings.put("database.password", "reader");
        settings.put("database.server.id", "5400");
        settings.put("database.ssl.mode", "disabled");
        settings.put("driver.allowPublicKeyRetrieval", "true");
        settings.put("database.include.list", database);
        // The first run's snapshot finds only marks, and nothing is writing meanwhile.
        settings.put("snapshot.locking.mode", "none");
        settings.put("include.schema.changes", "false");
        settings.put("tombstones.on.delete", "false");
        settings.put("offset.storage", "org.apache.kafka.connect.storage.FileOffsetBackingStore");
        settings.put("offset.storage.file.filename", "offsets");
        settings.put("schema.history.internal", "io.debezium.storage.file.history.FileSchemaHistory");
        settings.put("schema.history.internal.file.filename", "history");
        settings.put("max.batch.size", "16384");
        settings.put("max.queue.size", "65536");
        settings.put("poll.interval.ms", "5");
        return settings;
    }
}
