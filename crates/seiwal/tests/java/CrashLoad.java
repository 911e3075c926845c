import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;

/**
 * Writes while its server is killed and restarted, then checks that the table holds exactly what was acknowledged:
 * {@code CrashLoad QUORUM}.
 *
 * <p>It prints {@code running} once the load has started. It answers each input line {@code progress} with {@code ok}
 * when every thread has had more calls acknowledged. On {@code stop}, or at the end of input, it verifies, prints the
 * totals and exits 0. Anything wrong, at any time, goes to standard error and exits 1.
 */
public final class CrashLoad extends Notation {
    /** Eight threads and the large values together come to about 240 MB in five minutes. */
    private static final long BYTES_PER_THREAD_SECOND = 64_000;
    private static final long LARGE_BYTES_PER_SECOND = 300_000;

    /** More than one, since the step that is under way may have been acknowledged before the request for progress. */
    private static final int STEPS_OF_PROGRESS = 5;
    private static final int MOST_PROBLEMS_SHOWN = 20;

    private final Connection connection;
    private final TableName tableName;
    private final List<Worker> workers;
    private volatile boolean stopping;

    private final class Worker extends Thread {
        private final Workload workload;
        private final AtomicLong steps = new AtomicLong();

        Worker(Workload workload) {
            this.workload = workload;
        }

        @Override
        public void run() {
            Allowance allowance = new Allowance(BYTES_PER_THREAD_SECOND);
            try (Table table = connection.getTable(tableName)) {
                while (!stopping) {
                    allowance.spend(workload.step(table));
                    steps.incrementAndGet();
                }
            } catch (Exception | Error error) {
                System.err.println(workload.name + " failed: " + Failures.summary(Failures.unwrap(error)));
                System.exit(1);
            }
        }
    }

    private CrashLoad(String quorum) throws IOException {
        connection = ConnectionFactory.createConnection(eagerClient(quorum));
        tableName = Tables.create(connection.getAdmin(), Workload.SPLITS, Tables.family("a"), Tables.family("b"));
        Workload increments = new IncrementLoad("increment");
        Workload appends = new AppendLoad("append");
        workers = Stream.of(
                        new PutLoad("single", 1, 0),
                        new PutLoad("batched", 10, 0),
                        new PutLoad("large", 1, LARGE_BYTES_PER_SECOND),
                        new AtomicLoad("atomic"),
                        increments,
                        increments,
                        appends,
                        appends)
                .map(Worker::new)
                .toList();
    }

    /** Retries soon and often, until the operation's timeout of five minutes. */
    private static Configuration eagerClient(String quorum) {
        Configuration settings = Cluster.throughZooKeeper(quorum);
        settings.setInt("hbase.client.pause", 10);
        settings.setInt("hbase.client.retries.number", 1000);
        settings.setInt("hbase.client.operation.timeout", 300_000);
        settings.setInt("hbase.client.meta.operation.timeout", 300_000);
        settings.setInt("hbase.ipc.client.failed.servers.expiry", 10);
        settings.setInt("zookeeper.recovery.retry", 1000);
        settings.setInt("zookeeper.recovery.retry.intervalmill", 10);
        return settings;
    }

    public static void main(String[] args) {
        if (args.length != 1) {
            System.err.println("usage: CrashLoad QUORUM");
            System.exit(2);
        }
        Program.exit(() -> new CrashLoad(args[0]).run());
    }

    private int run() throws IOException, InterruptedException {
        workers.forEach(Worker::start);
        System.out.println("running");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null && !line.equals("stop"); line = input.readLine()) {
            if (!line.equals("progress")) {
                throw new IllegalArgumentException("expected progress or stop, not " + line);
            }
            awaitProgress();
            System.out.println("ok");
        }
        stopping = true;
        for (Worker worker : workers) {
            worker.join();
        }

        List<Workload> workloads = workers.stream().map(worker -> worker.workload).distinct().toList();
        List<String> problems = verify(workloads);
        workloads.forEach(workload -> System.out.println(workload.name + ": " + workload.totals()));
        if (!problems.isEmpty()) {
            problems.stream().limit(MOST_PROBLEMS_SHOWN).forEach(System.err::println);
            System.err.println(problems.size() + " rows of " + tableName + " are wrong");
            return 1;
        }
        System.out.println("verified");
        return 0;
    }

    private void awaitProgress() throws InterruptedException {
        long[] goals = workers.stream().mapToLong(worker -> worker.steps.get() + STEPS_OF_PROGRESS).toArray();
        for (int i = 0; i < goals.length; i++) {
            while (workers.get(i).steps.get() < goals[i]) {
                Thread.sleep(2);
            }
        }
    }

    private List<String> verify(List<Workload> workloads) throws IOException {
        Map<String, Consumer<Result>> expected = new HashMap<>();
        workloads.forEach(workload -> workload.expect(expected));
        List<String> problems = new ArrayList<>();
        try (Table table = connection.getTable(tableName); ResultScanner scanner = table.getScanner(new Scan())) {
            for (Result result : scanner) {
                String key = text(result.getRow());
                Consumer<Result> check = expected.remove(key);
                try {
                    Workload.require(check != null, () -> "is present, but was deleted or never written");
                    check.accept(result);
                } catch (RuntimeException wrong) {
                    problems.add("row " + key + " " + wrong.getMessage());
                }
            }
        }
        expected.keySet().stream().sorted()
                .forEach(key -> problems.add("row " + key + " was acknowledged, but is missing"));
        return problems;
    }
}
