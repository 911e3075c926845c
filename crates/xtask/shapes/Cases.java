import java.io.IOException;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.apache.hadoop.hbase.CompareOperator;
import org.apache.hadoop.hbase.client.CheckAndMutate;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.filter.PrefixFilter;
import org.apache.hadoop.hbase.filter.SingleColumnValueFilter;
import org.apache.hadoop.hbase.util.Bytes;
import site.ycsb.generator.ScrambledZipfianGenerator;

/** The cases, in their order: on each table, reads come before writes. */
final class Cases {
    private static final byte[] FAMILY = Data.family();
    private static final byte[] FIRST = Data.field(0);
    private static final byte[] ONE_ROW = Data.key(0);
    private static final byte[] COUNTER = Bytes.toBytes("counter");
    private static final byte[] CONTENDED = Bytes.toBytes("contended");

    private final ScrambledZipfianGenerator popular = new ScrambledZipfianGenerator(Data.USUAL.count);
    private final AtomicLong sequence = new AtomicLong();
    private final AtomicLong increments = new AtomicLong();
    private final AtomicLong swaps = new AtomicLong();

    List<Case> all() {
        var needle = new SingleColumnValueFilter(FAMILY, FIRST, CompareOperator.EQUAL, Data.NEEDLE);
        int rows = Data.USUAL.count;
        return List.of(
                whole("scan", Data.USUAL, Scan::new, rows * Data.FIELDS),
                whole("scan-reverse", Data.USUAL, () -> new Scan().setReversed(true), rows * Data.FIELDS),
                whole("scan-column", Data.USUAL, () -> new Scan().addColumn(FAMILY, Data.field(5)), rows),
                whole("scan-filtered", Data.USUAL, () -> new Scan().setFilter(needle), rows / 1000 * Data.FIELDS),
                new Case("scan-prefix", Data.USUAL, 4, Cases::scanPrefix),
                new Case("multi-get", Data.USUAL, 4, Cases::multiGet),
                new Case("lone-get", Data.USUAL, 1, table -> get(table, Data.USUAL, Data.FIELDS)),
                new Case("connections", Data.USUAL, 64, table -> get(table, Data.USUAL, Data.FIELDS)).through(1000),
                new Case("lone-put", Data.USUAL, 1, table -> update(table, Data.key(Data.USUAL.any()))),
                new Case("mixed", Data.USUAL, 32, this::mixed),
                new Case("paced", Data.USUAL, 32, this::mixed),
                new Case("tiny-get", Data.TINY, 32, table -> get(table, Data.TINY, 1)),
                whole("tiny-scan", Data.TINY, Scan::new, Data.TINY.count),
                new Case("tiny-put", Data.TINY, 4, table -> put(table, Data.TINY::rewrite, 1000)),
                new Case("large-get", Data.LARGE, 4, table -> get(table, Data.LARGE, 1)),
                whole("large-scan", Data.LARGE, Scan::new, Data.LARGE.count),
                new Case("large-put", Data.LARGE, 4, table -> put(table, Data.LARGE::rewrite, 1)),
                new Case("wide-get", Data.WIDE, 32, table -> get(table, new Get(ONE_ROW).addColumn(FAMILY, column()), 1)),
                new Case("wide-scan", Data.WIDE, 1, table -> scan(table, new Scan().setAllowPartialResults(true), Data.COLUMNS)),
                new Case("wide-put", Data.WIDE, 32, table -> put(table, new Put(ONE_ROW).addColumn(FAMILY, column(), Data.bytes(10)))),
                new Case("versions-get", Data.VERSIONS, 32, table -> get(table, new Get(ONE_ROW), 1)),
                new Case("versions-all", Data.VERSIONS, 4, table -> get(table, new Get(ONE_ROW).readAllVersions(), Data.VERSIONS.count)),
                new Case("versions-put", Data.VERSIONS, 32, table -> put(table, Data.cell(ONE_ROW, 100))),
                whole("tombstones", Data.DELETED, Scan::new, Data.DELETED.count / 100),
                new Case("counter", Data.EMPTY, 32, this::increment).checkedBy(table -> holds(table, COUNTER, increments)),
                new Case("contended", Data.EMPTY, 32, this::swap).checkedBy(table -> holds(table, CONTENDED, swaps)),
                new Case("sequential", Data.EMPTY, 4, table -> put(table, () -> Data.cell(Data.hex(sequence.getAndIncrement()), 100), 1000)),
                new Case("regions-get", Data.REGIONS, 32, table -> get(table, Data.REGIONS, 1)),
                whole("regions-scan", Data.REGIONS, Scan::new, Data.REGIONS.count),
                new Case("regions-put", Data.REGIONS, 4, table -> put(table, Data.REGIONS::rewrite, 1000)));
    }

    private static long expect(String what, long expected, long found) throws IOException {
        if (found != expected) throw new IOException("expected " + expected + " " + what + ", found " + found);
        return found;
    }

    /** A scan that counts as all of the table's rows, however many it returns. */
    private static Case whole(String name, Data data, Supplier<Scan> scan, int cells) {
        return new Case(name, data, 1, table -> {
            scan(table, scan.get(), cells);
            return data.count;
        });
    }

    private static long scan(Table table, Scan scan, int cells) throws IOException {
        long found = 0;
        try (var results = table.getScanner(scan)) {
            for (Result result : results) found += result.size();
        }
        return expect("cells", cells, found);
    }

    /** It gives no start row, as people often do not. */
    private static long scanPrefix(Table table) throws IOException {
        var prefix = Bytes.head(Data.key(Data.USUAL.any()), 14);
        scan(table, new Scan().setFilter(new PrefixFilter(prefix)), Data.FIELDS);
        return 1;
    }

    private static byte[] column() {
        return Data.key(ThreadLocalRandom.current().nextInt(Data.COLUMNS));
    }

    private static long get(Table table, Data data, int cells) throws IOException {
        return get(table, new Get(Data.key(data.any())), cells);
    }

    private static long get(Table table, Get get, int cells) throws IOException {
        expect("cells", cells, table.get(get).size());
        return 1;
    }

    private static long multiGet(Table table) throws IOException {
        var results = table.get(Stream.generate(() -> new Get(Data.key(Data.USUAL.any()))).limit(1000).toList());
        for (Result result : results) expect("cells", Data.FIELDS, result.size());
        return results.length;
    }

    private static long put(Table table, Put put) throws IOException {
        table.put(put);
        return 1;
    }

    private static long put(Table table, Supplier<Put> puts, int count) throws IOException {
        table.put(Stream.generate(puts).limit(count).toList());
        return count;
    }

    private static long update(Table table, byte[] row) throws IOException {
        var field = Data.field(ThreadLocalRandom.current().nextInt(1, Data.FIELDS));
        return put(table, new Put(row).addColumn(FAMILY, field, Data.bytes(100)));
    }

    private long mixed(Table table) throws IOException {
        var row = Data.key(popular.nextValue());
        return ThreadLocalRandom.current().nextBoolean() ? get(table, new Get(row), Data.FIELDS) : update(table, row);
    }

    private long increment(Table table) throws IOException {
        table.incrementColumnValue(COUNTER, FAMILY, FIRST, 1);
        increments.incrementAndGet();
        return 1;
    }

    /** One attempt to add one to what it has read. */
    private long swap(Table table) throws IOException {
        var old = table.get(new Get(CONTENDED)).value();
        var put = new Put(CONTENDED).addColumn(FAMILY, FIRST, Bytes.toBytes(old == null ? 1 : Bytes.toLong(old) + 1));
        var swap = CheckAndMutate.newBuilder(CONTENDED).ifEquals(FAMILY, FIRST, old).build(put);
        if (table.checkAndMutate(swap).isSuccess()) swaps.incrementAndGet();
        return 1;
    }

    private static long holds(Table table, byte[] row, AtomicLong total) throws IOException {
        return expect("in the counter", total.get(), Bytes.toLong(table.get(new Get(row)).value()));
    }
}
