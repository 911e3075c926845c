import java.io.IOException;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.Vector;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.client.BufferedMutator;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.util.Bytes;
import site.ycsb.ByteArrayByteIterator;
import site.ycsb.ByteIterator;
import site.ycsb.DB;
import site.ycsb.Status;

/** YCSB over the stock HBase client. With {@code -p buffered=true}, writes go through a BufferedMutator. */
public class Binding extends DB {
    private Table table;
    private BufferedMutator buffer;

    private interface Call {
        void run() throws IOException;
    }

    /** One failure voids a run, but YCSB would carry on and exit with 0, so this ends the process. */
    private static Status orHalt(Call call) {
        try {
            call.run();
        } catch (IOException | RuntimeException e) {
            synchronized (Binding.class) {
                e.printStackTrace();
                System.err.println("failed operation: " + e);
                Runtime.getRuntime().halt(1);
            }
        }
        return Status.OK;
    }

    @Override
    public void init() {
        orHalt(() -> {
            var connection = UserTable.connect(getProperties().getProperty("quorum"));
            table = connection.getTable(UserTable.NAME);
            if (Boolean.parseBoolean(getProperties().getProperty("buffered"))) {
                buffer = connection.getBufferedMutator(UserTable.NAME);
            }
        });
    }

    @Override
    public void cleanup() {
        if (buffer != null) orHalt(buffer::close);
    }

    private static void copy(Result row, Set<String> fields, Map<String, ByteIterator> into) throws IOException {
        UserTable.expect("cells in a row", fields == null ? UserTable.FIELDS : fields.size(), row.size());
        for (Cell cell : row.rawCells()) {
            var value = new ByteArrayByteIterator(CellUtil.cloneValue(cell));
            into.put(Bytes.toString(CellUtil.cloneQualifier(cell)), value);
        }
    }

    @Override
    public Status read(String name, String key, Set<String> fields, Map<String, ByteIterator> into) {
        var get = new Get(Bytes.toBytes(key));
        if (fields != null) fields.forEach(field -> get.addColumn(UserTable.FAMILY, Bytes.toBytes(field)));
        return orHalt(() -> copy(table.get(get), fields, into));
    }

    @Override
    public Status scan(
            String name, String start, int count, Set<String> fields, Vector<HashMap<String, ByteIterator>> into) {
        var scan = new Scan().withStartRow(Bytes.toBytes(start)).setLimit(count).setCaching(count);
        if (fields != null) fields.forEach(field -> scan.addColumn(UserTable.FAMILY, Bytes.toBytes(field)));
        return orHalt(() -> {
            try (var rows = table.getScanner(scan)) {
                for (Result row : rows) {
                    into.add(new HashMap<>());
                    copy(row, fields, into.lastElement());
                }
            }
            if (into.isEmpty()) throw new IOException("the scan from " + start + " found no row");
        });
    }

    @Override
    public Status update(String name, String key, Map<String, ByteIterator> values) {
        var put = new Put(Bytes.toBytes(key));
        values.forEach((field, value) -> put.addColumn(UserTable.FAMILY, Bytes.toBytes(field), value.toArray()));
        return orHalt(() -> {
            if (buffer != null) buffer.mutate(put);
            else table.put(put);
        });
    }

    @Override
    public Status insert(String name, String key, Map<String, ByteIterator> values) {
        return update(name, key, values);
    }

    @Override
    public Status delete(String name, String key) {
        return orHalt(() -> table.delete(new Delete(Bytes.toBytes(key))));
    }
}
