import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;
import org.HdrHistogram.ConcurrentHistogram;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;

/** Runs {@link Cases} on command: {@code Shapes QUORUM}. Each line in gets one line out. */
public final class Shapes {
    private final Configuration settings = HBaseConfiguration.create();
    private final List<Case> cases = new Cases().all();
    private Case current;
    private Connection connection;

    public static void main(String[] args) throws Exception {
        var shapes = new Shapes();
        shapes.settings.set("hbase.zookeeper.quorum", args[0]);
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try {
            for (String line; (line = input.readLine()) != null; ) System.out.println(shapes.obey(line.split(" ")));
        } catch (Exception error) {
            error.printStackTrace();
        }
        System.exit(1);
    }

    private String obey(String[] words) throws Exception {
        return switch (words[0]) {
            case "list" -> String.join(" ", cases.stream().map(Case::name).toList());
            case "prepare" -> prepare(cases.stream().filter(one -> one.name().equals(words[1])).findAny().orElseThrow());
            case "run" -> run((long) (Double.parseDouble(words[1]) * 1e9), Double.parseDouble(words[2]));
            default -> throw new IllegalArgumentException("unknown command " + words[0]);
        };
    }

    private String prepare(Case next) throws IOException {
        if (current == null || current.sockets() != next.sockets()) {
            if (connection != null) connection.close();
            settings.setInt("hbase.client.ipc.pool.size", next.sockets());
            connection = ConnectionFactory.createConnection(settings);
        }
        current = next;
        next.data().prepare(connection);
        return "ready";
    }

    /**
     * Returns the count, the seconds taken and the p99 of a step in milliseconds. With a {@code rate} above 0, steps
     * keep to a timetable and are timed from when they were due, and the table is flushed and compacted meanwhile.
     */
    private String run(long nanos, double rate) throws Exception {
        var latencies = new ConcurrentHistogram(3);
        var work = new ArrayList<Callable<Long>>();
        long start = System.nanoTime();
        long gap = rate > 0 ? (long) (current.threads() * 1e9 / rate) : 0;
        for (int thread = 0; thread < current.threads(); thread++) {
            long first = start + gap * thread / current.threads();
            work.add(() -> {
                long count = 0;
                try (var table = connection.getTable(current.data().table)) {
                    for (long due = first; due < start + nanos; due = gap > 0 ? due + gap : System.nanoTime()) {
                        sleepUntil(due);
                        count += current.step().run(table);
                        latencies.recordValue((System.nanoTime() - due) / 1000);
                    }
                }
                return count;
            });
        }
        if (rate > 0) work.add(() -> disturb(start, nanos));
        long count = 0;
        try (var pool = Executors.newCachedThreadPool()) {
            for (var result : pool.invokeAll(work)) count += result.get();
        }
        double seconds = (System.nanoTime() - start) / 1e9;
        try (var table = connection.getTable(current.data().table)) {
            current.check().run(table);
        }
        return count + " " + seconds + " " + latencies.getValueAtPercentile(99) / 1e3;
    }

    private long disturb(long start, long nanos) throws IOException {
        try (var admin = connection.getAdmin()) {
            sleepUntil(start + nanos / 8);
            admin.flush(current.data().table);
            sleepUntil(start + nanos / 4);
            admin.majorCompact(current.data().table);
        }
        return 0;
    }

    private static void sleepUntil(long time) {
        for (long left; (left = time - System.nanoTime()) > 0; ) LockSupport.parkNanos(left);
    }
}
