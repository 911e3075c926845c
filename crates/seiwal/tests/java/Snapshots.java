import static org.apache.hadoop.hbase.util.Bytes.toBytes;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableExistsException;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.AsyncAdmin;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.SnapshotDescription;
import org.apache.hadoop.hbase.snapshot.SnapshotDoesNotExistException;
import org.apache.hadoop.hbase.snapshot.SnapshotExistsException;
import org.apache.hadoop.hbase.util.Bytes;

/** Takes, clones, restores and deletes snapshots with both kinds of Admin. Argument: QUORUM. */
public final class Snapshots {
    private Snapshots() {}

    private static void put(Connection connection, TableName name, String row) throws IOException {
        connection.getTable(name).put(new Put(toBytes(row)).addColumn(toBytes("f"), toBytes("q"), toBytes("v")));
    }

    private static String rows(Connection connection, TableName name) throws IOException {
        List<String> rows = new ArrayList<>();
        connection.getTable(name).getScanner(new Scan()).forEach(row -> rows.add(Bytes.toString(row.getRow())));
        return String.join(" ", rows);
    }

    private static void check(Connection connection, Admin admin, String word) throws IOException {
        TableName name = TableName.valueOf(word);
        TableName clone = TableName.valueOf(word + "-clone");
        admin.createTable(Tables.schema(name, Tables.family("f")).build(), new byte[][] {toBytes("m")});
        put(connection, name, "a");
        put(connection, name, "x");
        admin.snapshot(word, name);
        assertThrows(SnapshotExistsException.class, () -> admin.snapshot(word, name));
        assertEquals(List.of(name), admin.listSnapshots().stream().map(SnapshotDescription::getTableName).toList());
        put(connection, name, "b");

        admin.cloneSnapshot(word, clone);
        assertThrows(TableExistsException.class, () -> admin.cloneSnapshot(word, clone));
        put(connection, clone, "c");
        assertEquals("a b x", rows(connection, name));
        assertEquals(2, admin.getRegions(clone).size());

        admin.disableTable(name);
        admin.restoreSnapshot(word, true);
        assertTrue(admin.isTableDisabled(name));
        admin.enableTable(name);
        admin.deleteSnapshot(word);
        assertEquals("a x, a c x", rows(connection, name) + ", " + rows(connection, clone));
        assertEquals(List.of(), admin.listSnapshots());
        assertThrows(SnapshotDoesNotExistException.class, () -> admin.deleteSnapshot(word));
    }

    public static void main(String[] args) {
        var conf = HBaseConfiguration.create();
        conf.set("hbase.zookeeper.quorum", args[0]);
        Program.exit(() -> {
            Connection connection = ConnectionFactory.createConnection(conf);
            check(connection, connection.getAdmin(), "sync");
            AsyncAdmin async = ConnectionFactory.createAsyncConnection(conf).get().getAdmin();
            check(connection, Blocking.view(Admin.class, AsyncAdmin.class, async), "async");
            return 0;
        });
    }
}
