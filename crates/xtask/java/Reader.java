import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.StringJoiner;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Consistency;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;

/**
 * {@code Reader QUORUM TABLE THREADS}. For each line of input it makes TIMELINE gets for that many seconds, and prints
 * the microseconds that each took. It retries nothing, so any error ends it.
 */
public final class Reader {
    private Reader() {}

    public static void main(String[] args) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            System.exit(1);
        });
        Configuration settings = HBaseConfiguration.create();
        settings.set("hbase.zookeeper.quorum", args[0]);
        settings.setInt("hbase.client.retries.number", 0);
        Connection connection = ConnectionFactory.createConnection(settings);
        TableName name = TableName.valueOf(args[1]);
        List<byte[]> rows = new ArrayList<>();
        connection.getTable(name).getScanner(new Scan()).forEach(row -> rows.add(row.getRow()));

        int threads = Integer.parseInt(args[2]);
        ExecutorService pool = Executors.newFixedThreadPool(threads);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            long end = System.nanoTime() + Long.parseLong(line) * 1_000_000_000;
            Callable<String> reader = () -> read(connection.getTable(name), rows, end);
            StringJoiner times = new StringJoiner(" ");
            for (Future<String> done : pool.invokeAll(Collections.nCopies(threads, reader))) times.add(done.get());
            System.out.println(times);
        }
        System.exit(0);
    }

    private static String read(Table table, List<byte[]> rows, long end) throws Exception {
        StringJoiner times = new StringJoiner(" ");
        for (long start = System.nanoTime(); start < end; start = System.nanoTime()) {
            Get get = new Get(rows.get(ThreadLocalRandom.current().nextInt(rows.size())));
            if (table.get(get.setConsistency(Consistency.TIMELINE)).isEmpty()) throw new AssertionError("no row");
            times.add(Long.toString((System.nanoTime() - start) / 1000));
            Thread.sleep(1);
        }
        return times.toString();
    }
}
