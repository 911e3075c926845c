import java.io.IOException;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.util.Bytes;

/** Writes or reads one table every 10 ms, and notes the longest time between two successes. */
final class Probe extends Thread {
    static final byte[] F = Bytes.toBytes("f");
    /** A row that the table's load has written. */
    static final byte[] LOADED = Bytes.toBytes("row0");

    private final Connection connection;
    private final TableName name;
    private final boolean writes;
    private volatile long successes;
    private volatile long longestNanos;
    private volatile boolean stopping;

    Probe(Connection connection, TableName name, boolean writes) {
        this.connection = connection;
        this.name = name;
        this.writes = writes;
    }

    @Override
    public void run() {
        try (Table table = connection.getTable(name)) {
            for (long last = System.nanoTime(); !stopping; Thread.sleep(10)) {
                try {
                    step(table);
                } catch (IOException again) {
                    continue;
                }
                long now = System.nanoTime();
                longestNanos = Math.max(longestNanos, now - last);
                last = now;
                successes++;
            }
            for (long n = 0; writes && n < successes; n++) require(table, row(n));
        } catch (IOException | InterruptedException error) {
            throw new IllegalStateException(error);
        }
    }

    private void step(Table table) throws IOException {
        if (writes) table.put(new Put(row(successes)).addColumn(F, F, F));
        else require(table, LOADED);
    }

    private byte[] row(long number) {
        return Bytes.toBytes(getName() + "/" + number);
    }

    static void require(Table table, byte[] row) throws IOException {
        if (table.get(new Get(row)).isEmpty()) throw new AssertionError("lost the row " + Bytes.toString(row));
    }

    long successes() {
        return successes;
    }

    void await(long goal) throws InterruptedException {
        while (successes < goal) Thread.sleep(10);
    }

    void forgetGaps() {
        longestNanos = 0;
    }

    /** Checks that every write is there, and returns the longest gap in seconds. */
    double finish() throws InterruptedException {
        stopping = true;
        join();
        return longestNanos / 1e9;
    }
}
