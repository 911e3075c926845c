import java.io.IOException;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.filter.KeyOnlyFilter;
import org.apache.hadoop.hbase.util.Bytes;

/** The table that YCSB works on. Usage: {@code UserTable QUORUM create REPLICAS|flush|check ROWS}. */
public class UserTable {
    static final TableName NAME = TableName.valueOf("usertable");
    static final byte[] FAMILY = Bytes.toBytes("f");
    /** The default of YCSB's {@code fieldcount}. */
    static final int FIELDS = 10;

    private static Connection shared;

    static synchronized Connection connect(String quorum) throws IOException {
        if (shared == null) {
            var conf = HBaseConfiguration.create();
            conf.set("hbase.zookeeper.quorum", quorum);
            shared = ConnectionFactory.createConnection(conf);
        }
        return shared;
    }

    static void expect(String what, long expected, long found) throws IOException {
        if (found != expected) throw new IOException("expected " + expected + " " + what + ", found " + found);
    }

    /** Makes the table afresh, in eight regions. */
    private static void create(Admin admin, int replicas) throws IOException {
        if (admin.tableExists(NAME)) {
            admin.disableTable(NAME);
            admin.deleteTable(NAME);
        }
        var splits = new byte[7][];
        for (int i = 0; i < splits.length; i++) splits[i] = Bytes.toBytes("user" + (i + 2));
        var family = ColumnFamilyDescriptorBuilder.of(FAMILY);
        var table = TableDescriptorBuilder.newBuilder(NAME).setColumnFamily(family).setRegionReplication(replicas);
        admin.createTable(table.build(), splits);
    }

    /** Fails unless the table holds that many rows, each of them whole. */
    private static void check(Connection connection, long expected) throws IOException {
        long found = 0;
        var scan = new Scan().setFilter(new KeyOnlyFilter()).setCacheBlocks(false);
        try (var table = connection.getTable(NAME); var rows = table.getScanner(scan)) {
            for (Result row : rows) {
                expect("cells in a row", FIELDS, row.size());
                found++;
            }
        }
        expect("rows", expected, found);
    }

    public static void main(String[] args) throws IOException {
        try (var connection = connect(args[0]); var admin = connection.getAdmin()) {
            switch (args[1]) {
                case "create" -> create(admin, Integer.parseInt(args[2]));
                case "flush" -> admin.flush(NAME);
                case "check" -> check(connection, Long.parseLong(args[2]));
                default -> throw new IllegalArgumentException("unknown action " + args[1]);
            }
        }
    }
}
