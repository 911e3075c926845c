import java.io.IOException;
import java.util.HexFormat;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.IntFunction;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Mutation;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.util.Bytes;

/** The tables that the cases work on. Each is made of {@code count} numbered writes. */
enum Data {
    /** Ten fields of 100 bytes. In one row of a thousand the first is {@link #NEEDLE}. */
    USUAL(200_000, 8, 1, Data::usual),
    TINY(1_000_000, 8, 1, number -> cell(key(number), 10)),
    LARGE(200, 8, 1, number -> cell(key(number), 1 << 20)),
    /** One row, written a thousand columns at a time. */
    WIDE(1000, 1, 1, Data::columns),
    VERSIONS(10_000, 1, 10_000, number -> new Put(key(0), number + 1).addColumn(family(), field(0), bytes(100))),
    /** All but every hundredth row is deleted after the flush. */
    DELETED(200_000, 8, 1, number -> cell(key(number), 100)),
    EMPTY(0, 8, 1, null),
    REGIONS(100_000, 1000, 1, number -> cell(key(number), 100));

    static final byte[] NEEDLE = new byte[100];
    static final int FIELDS = 10;
    static final int COLUMNS = 1_000_000;

    final TableName table = TableName.valueOf(name().toLowerCase());
    final int count;
    private final int regions;
    private final int versions;
    private final IntFunction<Put> write;

    Data(int count, int regions, int versions, IntFunction<Put> write) {
        this.count = count;
        this.regions = regions;
        this.versions = versions;
        this.write = write;
    }

    static byte[] family() {
        return new byte[] {'f'};
    }

    static byte[] field(int number) {
        return Bytes.toBytes("field" + number);
    }

    /** Sixteen hex digits. Neighbours in number are far apart. */
    static byte[] key(long number) {
        return hex(number * 0x9E3779B97F4A7C15L);
    }

    static byte[] hex(long number) {
        return Bytes.toBytes(HexFormat.of().toHexDigits(number));
    }

    static byte[] bytes(int length) {
        var bytes = new byte[length];
        ThreadLocalRandom.current().nextBytes(bytes);
        return bytes;
    }

    static Put cell(byte[] row, int length) {
        return new Put(row).addColumn(family(), field(0), bytes(length));
    }

    private static Put usual(int number) {
        var put = new Put(key(number)).addColumn(family(), field(0), number % 1000 == 0 ? NEEDLE : bytes(100));
        for (int field = 1; field < FIELDS; field++) put.addColumn(family(), field(field), bytes(100));
        return put;
    }

    private static Put columns(int number) {
        var put = new Put(key(0));
        for (int i = 0; i < 1000; i++) put.addColumn(family(), key(number * 1000L + i), bytes(10));
        return put;
    }

    int any() {
        return ThreadLocalRandom.current().nextInt(count);
    }

    /** A new value for one of its rows. */
    Put rewrite() {
        return write.apply(any());
    }

    /** Makes and fills the table, unless it is there. */
    void prepare(Connection connection) throws IOException {
        try (var admin = connection.getAdmin()) {
            if (admin.tableExists(table)) return;
            var splits = new byte[regions - 1][];
            for (int i = 1; i < regions; i++) splits[i - 1] = hex(Long.divideUnsigned(-1, regions) * i);
            var family = ColumnFamilyDescriptorBuilder.newBuilder(family()).setMaxVersions(versions).build();
            admin.createTable(TableDescriptorBuilder.newBuilder(table).setColumnFamily(family).build(), splits);
            send(connection, number -> List.of(write.apply(number)));
            admin.flush(table);
            if (this == DELETED) {
                send(connection, number -> number % 100 == 0 ? List.of() : List.of(new Delete(key(number))));
                admin.flush(table);
            }
        }
    }

    private void send(Connection connection, IntFunction<List<Mutation>> writes) throws IOException {
        try (var buffer = connection.getBufferedMutator(table)) {
            for (int number = 0; number < count; number++) buffer.mutate(writes.apply(number));
        }
    }
}
