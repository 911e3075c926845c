import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.StringJoiner;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.HRegionLocation;
import org.apache.hadoop.hbase.ServerName;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.util.Bytes;

/** The clients of a cluster that is about to lose a server: {@code Outage QUORUM}. Each line in gets one line out. */
public final class Outage {
    private static final TableName PROBED = TableName.valueOf("probed");
    private static final int ROW_BYTES = 1000;

    private final Configuration stockSettings = HBaseConfiguration.create();
    private final List<Probe> probes = new ArrayList<>();
    private final List<HRegionLocation> swept = new ArrayList<>();
    private final ExecutorService sweepers = Executors.newCachedThreadPool();
    private Connection stock;
    private Connection eager;

    public static void main(String[] args) {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            System.exit(1);
        });
        Outage outage = new Outage();
        outage.stockSettings.set("hbase.zookeeper.quorum", args[0]);
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).lines().forEach(line -> {
            try {
                System.out.println(outage.obey(line.split(" ")));
            } catch (Exception error) {
                throw new IllegalStateException(line, error);
            }
        });
        System.exit(0);
    }

    private String obey(String[] words) throws Exception {
        switch (words[0]) {
            case "connect" -> connect();
            case "create" -> create(PROBED, 1, Integer.parseInt(words[1]) * 1000);
            case "spread" -> {
                for (int left = Integer.parseInt(words[1]); left > 0; left -= 3) {
                    create(TableName.valueOf("spread" + left), Math.min(left, 3), Integer.parseInt(words[2]));
                }
            }
            case "drop" -> {
                stock.getAdmin().disableTable(PROBED);
                stock.getAdmin().deleteTable(PROBED);
            }
            case "move" -> stock.getAdmin()
                    .move(locate().getRegion().getEncodedNameAsBytes(), ServerName.valueOf(words[1], 1));
            case "owner" -> {
                return locate().getHostnamePort();
            }
            case "watch" -> watch(words[1].equals("both") ? List.of(eager, stock) : List.of(eager));
            case "report" -> {
                return report();
            }
            case "aim" -> aim(words[1]);
            case "sweep" -> sweep();
            default -> throw new IllegalArgumentException("unknown command");
        }
        return "done";
    }

    /** Opens new connections, which choose their ZooKeeper server and look up the server of hbase:meta now. */
    private void connect() throws IOException {
        if (stock != null) {
            stock.close();
            eager.close();
        }
        Configuration eagerSettings = new Configuration(stockSettings);
        eagerSettings.setInt("hbase.client.retries.number", 1);
        eagerSettings.setInt("hbase.client.pause", 10);
        eagerSettings.setInt("hbase.rpc.timeout", 500);
        stock = ConnectionFactory.createConnection(stockSettings);
        eager = ConnectionFactory.createConnection(eagerSettings);
        for (Connection connection : List.of(stock, eager)) {
            connection.getRegionLocator(TableName.META_TABLE_NAME).getRegionLocation(Probe.F);
        }
    }

    /** Makes a table of up to three regions, and writes that many rows to each. HBase is kept from flushing them. */
    private void create(TableName name, int regions, int rows) throws IOException {
        List<String> prefixes = List.of("row", "s", "t").subList(0, regions);
        var schema = TableDescriptorBuilder.newBuilder(name).setMemStoreFlushSize(8L << 30);
        schema.setColumnFamily(ColumnFamilyDescriptorBuilder.of(Probe.F));
        if (regions == 1) stock.getAdmin().createTable(schema.build());
        else stock.getAdmin().createTable(schema.build(), prefixes.stream().skip(1).map(Bytes::toBytes).toArray(byte[][]::new));
        try (var buffer = stock.getBufferedMutator(name)) {
            for (int i = 0; i < regions * rows; i++) {
                byte[] value = new byte[ROW_BYTES];
                ThreadLocalRandom.current().nextBytes(value);
                byte[] row = Bytes.toBytes(prefixes.get(i % regions) + i / regions);
                buffer.mutate(new Put(row).addColumn(Probe.F, Probe.F, value));
            }
        }
    }

    private HRegionLocation locate() throws IOException {
        return stock.getRegionLocator(PROBED).getRegionLocation(Probe.LOADED, true);
    }

    private void watch(List<Connection> connections) throws InterruptedException {
        for (Connection connection : connections) {
            probes.addAll(List.of(new Probe(connection, PROBED, true), new Probe(connection, PROBED, false)));
        }
        probes.forEach(Probe::start);
        awaitSuccesses();
        probes.forEach(Probe::forgetGaps);
    }

    /** The longest gap of each probe, once all are well again: writes, then reads; the eager client's first. */
    private String report() throws InterruptedException {
        awaitSuccesses();
        StringJoiner gaps = new StringJoiner(" ");
        for (Probe probe : probes) gaps.add(Double.toString(probe.finish()));
        probes.clear();
        return gaps.toString();
    }

    private void awaitSuccesses() throws InterruptedException {
        long[] goals = probes.stream().mapToLong(probe -> probe.successes() + 100).toArray();
        for (int i = 0; i < goals.length; i++) probes.get(i).await(goals[i]);
    }

    /** Chooses the regions of one server for {@link #sweep}, and uses each once. */
    private void aim(String server) throws Exception {
        swept.clear();
        for (TableName name : stock.getAdmin().listTableNames()) {
            swept.addAll(stock.getRegionLocator(name).getAllRegionLocations());
        }
        swept.removeIf(location -> !location.getHostnamePort().equals(server));
        sweep();
    }

    /** Returns when each of those regions has taken a write and served a read, all at once, from the eager client. */
    private void sweep() throws Exception {
        List<Callable<Void>> tasks = swept.stream().<Callable<Void>>map(location -> () -> {
            byte[] row = Bytes.add(location.getRegion().getStartKey(), Bytes.toBytes("!"));
            while (true) {
                try (Table table = eager.getTable(location.getRegion().getTable())) {
                    table.put(new Put(row).addColumn(Probe.F, Probe.F, Probe.F));
                    Probe.require(table, row);
                    return null;
                } catch (IOException again) {
                    Thread.sleep(10);
                }
            }
        }).toList();
        for (var task : sweepers.invokeAll(tasks)) task.get();
    }
}
