import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import java.util.ArrayList;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * Runs Debezium's embedded engine until it delivers a given row of the table `marks`. Arguments:
 * port, database, mark. Its position is kept in the working directory.
 *
 * Prints, as JSON: the number of changes to other tables, and the last of them; and since the mark
 * before, the milliseconds and the bytes that keys and values would take as JSON without schemas.
 */
public class CountChanges {
    // A prime, so that it falls in with no pattern of the workload.
    static final int SAMPLE_EVERY = 101;

    static final ArrayList<SourceRecord> sample = new ArrayList<>();
    static long changes, changesAtStart, startedAt;
    static SourceRecord last;

    public static void main(String[] args) throws Exception {
        int mark = Integer.parseInt(args[2]);
        var reached = new CompletableFuture<Long>();

        var engine = DebeziumEngine.create(Connect.class)
            .using(settings(args[0], args[1]))
            .using((success, message, error) ->
                reached.completeExceptionally(new IllegalStateException(message, error)))
            .notifying((events, committer) -> {
                boolean marked = false;
                for (var event : events) {
                    marked |= take(event.value(), mark);
                    committer.markProcessed(event);
                }
                committer.markBatchFinished();
                if (marked) {
                    reached.complete(System.currentTimeMillis());
                }
            })
            .build();

        var runner = new Thread(engine);
        runner.setDaemon(true);
        runner.start();
        try {
            long milliseconds = reached.get() - startedAt;
            engine.close();
            report(milliseconds);
        } catch (Exception error) {
            error.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    /** Returns whether this is the mark to stop at. */
    static boolean take(SourceRecord record, int mark) {
        if (!record.topic().endsWith(".marks")) {
            last = record;
            if (changes++ % SAMPLE_EVERY == 0) {
                sample.add(record);
            }
            return false;
        }
        int id = ((Struct) record.key()).getInt32("id");
        if (id == mark - 1) {
            // When it was read from the binlog. By its delivery, later changes are in the queue.
            startedAt = ((Struct) record.value()).getInt64("ts_ms");
            changesAtStart = changes;
        }
        return id == mark;
    }

    static void report(long milliseconds) throws Exception {
        var json = new JsonConverter();
        json.configure(Map.of("schemas.enable", "false"), false);
        double bytesEach = sample.stream()
            .mapToInt(r -> json.fromConnectData("", r.keySchema(), r.key()).length
                + json.fromConnectData("", r.valueSchema(), r.value()).length)
            .average()
            .orElse(0);
        System.out.print("{\"changes\": " + changes + ", \"milliseconds\": " + milliseconds
            + ", \"jsonBytes\": " + Math.round(bytesEach * (changes - changesAtStart))
            + ", \"last\": ");
        System.out.write(last == null
            ? "null".getBytes()
            : json.fromConnectData("", last.valueSchema(), last.value()));
        System.out.println("}");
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
        // The first run needs only the schemas and a mark, and nothing is writing meanwhile.
        settings.put("snapshot.include.collection.list", database + "\\.marks");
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
