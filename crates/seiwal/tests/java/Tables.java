import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.client.TableDescriptor;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;

/** Names, describes, scans and drops tables. */
final class Tables {
    /** Starts every name from this process, so that runs against one server never meet. */
    static final String PREFIX = "t" + Long.toHexString(new Random().nextLong()) + "_";

    private static final AtomicInteger NAMES = new AtomicInteger();

    private Tables() {}

    /** A new name, valid for a table or a namespace. Later names sort after earlier ones. */
    static String uniqueName() {
        return PREFIX + String.format("%04d", NAMES.incrementAndGet());
    }

    static ColumnFamilyDescriptorBuilder family(String name) {
        return ColumnFamilyDescriptorBuilder.newBuilder(Notation.bytes(name));
    }

    static TableDescriptorBuilder schema(TableName name, ColumnFamilyDescriptorBuilder... families) {
        return TableDescriptorBuilder.newBuilder(name)
                .setColumnFamilies(Stream.of(families).map(ColumnFamilyDescriptorBuilder::build).toList());
    }

    /** Creates a table with a unique name. Spaces separate the split keys. */
    static TableName create(Admin admin, String splits, ColumnFamilyDescriptorBuilder... families) throws IOException {
        TableDescriptor schema = schema(TableName.valueOf(uniqueName()), families).build();
        if (splits.isEmpty()) {
            admin.createTable(schema);
        } else {
            admin.createTable(schema, Notation.keys(splits));
        }
        return schema.getTableName();
    }

    static List<Result> scan(Table table, Scan scan) throws IOException {
        try (ResultScanner scanner = table.getScanner(scan)) {
            return drain(scanner);
        }
    }

    static List<Result> drain(ResultScanner scanner) throws IOException {
        List<Result> results = new ArrayList<>();
        for (Result result = scanner.next(); result != null; result = scanner.next()) {
            results.add(result);
        }
        return results;
    }

    static void drop(Admin admin, TableName name) throws IOException {
        if (admin.isTableEnabled(name)) {
            admin.disableTable(name);
        }
        admin.deleteTable(name);
    }

    /** Drops the tables and namespaces that this process named. */
    static void dropAll(Admin admin) throws IOException {
        for (TableName name : admin.listTableNames()) {
            if (name.getQualifierAsString().startsWith(PREFIX)) {
                drop(admin, name);
            }
        }
        for (String namespace : admin.listNamespaces()) {
            if (namespace.startsWith(PREFIX)) {
                admin.deleteNamespace(namespace);
            }
        }
    }
}
