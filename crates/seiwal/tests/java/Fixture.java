import java.io.IOException;
import java.util.List;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Put;

/** A table that many tests share, created and loaded on first use. */
final class Fixture {
    private final String splits;
    private final List<Put> rows;
    private final ColumnFamilyDescriptorBuilder[] families;
    private TableName name;

    Fixture(String splits, List<Put> rows, ColumnFamilyDescriptorBuilder... families) {
        this.splits = splits;
        this.rows = rows;
        this.families = families;
    }

    synchronized TableName name() throws IOException {
        if (name == null) {
            TableName created = Tables.create(Client.SYNC.admin(), splits, families);
            Client.SYNC.table(created).put(rows);
            name = created;
        }
        return name;
    }
}
