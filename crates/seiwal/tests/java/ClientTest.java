import static org.junit.Assert.assertThrows;

import java.io.IOException;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Mutation;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.RetriesExhaustedException;
import org.apache.hadoop.hbase.client.Row;
import org.apache.hadoop.hbase.client.RowMutations;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.util.Bytes;
import org.junit.Before;
import org.junit.Rule;
import org.junit.function.ThrowingRunnable;
import org.junit.rules.Timeout;
import org.junit.runner.RunWith;
import org.junit.runners.Parameterized;

/** The base of every test class: runs each test through both clients, under a time limit. */
@RunWith(Parameterized.class)
public abstract class ClientTest extends Notation {
    static final byte[] A = bytes("a");
    static final byte[] B = bytes("b");
    static final byte[] V = bytes("v");
    static final byte[] Q = bytes("q");
    static final byte[] R = bytes("r");
    static final byte[] EMPTY = {};
    static final byte[] MISSING = bytes("missing");

    /** Three regions. Families {@code a} and {@code b} keep one version, and {@code v} keeps five. */
    private static final Fixture COMMON =
            new Fixture("h p", List.of(), Tables.family("a"), Tables.family("b"), Tables.family("v").setMaxVersions(5));

    private static final AtomicInteger TESTS = new AtomicInteger();

    @Rule
    public final Timeout timeLimit = Timeout.seconds(60);

    @Parameterized.Parameter
    public Client client;

    /** A row that no other test uses. */
    final byte[] row = bytes(String.format("k%05d", TESTS.incrementAndGet()));

    Admin admin;
    Table table;

    @Parameterized.Parameters(name = "{0}")
    public static Client[] clients() {
        return Client.values();
    }

    @Before
    public void open() throws IOException {
        admin = client.admin();
        table = client.table(fixture().name());
    }

    /** What {@link #table} refers to when a test starts. */
    Fixture fixture() {
        return COMMON;
    }

    /** Points {@link #table} at a new table with the families {@code a} and {@code b}. */
    TableName useNewTable(String splits) throws IOException {
        TableName name = Tables.create(admin, splits, Tables.family("a"), Tables.family("b"));
        table = client.table(name);
        return name;
    }

    /** Another row that no other test uses. The prefix decides its region. */
    byte[] rowAt(String prefix) {
        return Bytes.add(bytes(prefix), row);
    }

    /** Writes the cells to {@link #row} in one put. */
    void write(String cells) throws IOException {
        table.put(put(row, cells));
    }

    /** The newest values in {@link #row}. */
    String read() throws IOException {
        return read(row);
    }

    String read(byte[] key) throws IOException {
        return values(table.get(new Get(key)));
    }

    /** Every version in {@link #row}. */
    String history() throws IOException {
        return versions(table.get(new Get(row).readAllVersions()));
    }

    long counter(byte[] key) throws IOException {
        return Bytes.toLong(table.get(new Get(key)).getValue(A, Q));
    }

    List<Result> scan(Scan scan) throws IOException {
        return Tables.scan(table, scan);
    }

    Scan scanOfRow() {
        return new Scan().withStartRow(row).withStopRow(row, true);
    }

    /** Runs a batch, and returns each action's result or error. */
    Object[] batch(Row... actions) throws Exception {
        Object[] outcomes = new Object[actions.length];
        try {
            table.batch(List.of(actions), outcomes);
        } catch (RetriesExhaustedException failure) {
            if (Stream.of(outcomes).noneMatch(Throwable.class::isInstance)) {
                throw failure;
            }
        }
        return Stream.of(outcomes).map(it -> it instanceof Throwable error ? Failures.unwrap(error) : it).toArray();
    }

    static RowMutations atomically(Mutation... mutations) throws IOException {
        return RowMutations.of(List.of(mutations));
    }

    /** Requires the call to fail with exactly this class. */
    static void assertFails(Class<? extends Exception> expected, ThrowingRunnable call) {
        Throwable error = Failures.unwrap(assertThrows(expected.getSimpleName(), Exception.class, call));
        if (error.getClass() != expected) {
            throw new AssertionError("expected " + expected.getName() + " but got " + error, error);
        }
    }
}
