import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;

import java.util.List;
import org.apache.hadoop.hbase.DoNotRetryIOException;
import org.apache.hadoop.hbase.InvalidFamilyOperationException;
import org.apache.hadoop.hbase.TableExistsException;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.TableNotDisabledException;
import org.apache.hadoop.hbase.TableNotFoundException;
import org.apache.hadoop.hbase.client.Append;
import org.apache.hadoop.hbase.client.CheckAndMutate;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptor;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Increment;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.TableDescriptor;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.regionserver.NoSuchColumnFamilyException;
import org.junit.Test;

/** The exception class of each refused request. Refusals that need a table or namespace of their own are with those. */
public class ErrorTest extends ClientTest {
    private static final int CELL_LIMIT = 10 << 20;

    private final TableName absent = TableName.valueOf(Tables.uniqueName());

    @Test
    public void dataOfAMissingTable() throws Exception {
        table = client.table(absent);
        assertFails(TableNotFoundException.class, this::read);
        assertFails(TableNotFoundException.class, () -> write("a:q=x"));
        assertFails(TableNotFoundException.class, () -> scan(new Scan()));
        assertFails(TableNotFoundException.class, () -> table.put(List.of(put(row, "a:q=x"))));
    }

    @Test
    public void administrationOfAMissingTable() {
        ColumnFamilyDescriptor family = Tables.family("a").build();
        assertFails(TableNotFoundException.class, () -> admin.getDescriptor(absent));
        assertFails(TableNotFoundException.class, () -> admin.isTableEnabled(absent));
        assertFails(TableNotFoundException.class, () -> admin.disableTable(absent));
        assertFails(TableNotFoundException.class, () -> admin.enableTable(absent));
        assertFails(TableNotFoundException.class, () -> admin.deleteTable(absent));
        assertFails(TableNotFoundException.class, () -> admin.truncateTable(absent, false));
        assertFails(TableNotFoundException.class, () -> admin.flush(absent));
        assertFails(TableNotFoundException.class,
                () -> admin.modifyTable(Tables.schema(absent, Tables.family("a")).build()));
        assertFails(TableNotFoundException.class, () -> admin.addColumnFamily(absent, family));
        assertFails(TableNotFoundException.class, () -> admin.modifyColumnFamily(absent, family));
        assertFails(TableNotFoundException.class, () -> admin.deleteColumnFamily(absent, A));
    }

    @Test
    public void aMissingFamily() throws Exception {
        Class<NoSuchColumnFamilyException> noFamily = NoSuchColumnFamilyException.class;
        assertFails(noFamily, () -> table.get(new Get(row).addFamily(MISSING)));
        assertFails(noFamily, () -> scan(new Scan().addColumn(MISSING, Q)));
        assertFails(noFamily, () -> write("a:q=x missing:q=x"));
        assertFails(noFamily, () -> table.delete(new Delete(row).addFamily(MISSING)));
        assertFails(noFamily, () -> table.incrementColumnValue(row, MISSING, Q, 1));
        assertFails(noFamily, () -> table.append(new Append(row).addColumn(MISSING, Q, R)));
        assertFails(noFamily, () -> table.checkAndMutate(
                CheckAndMutate.newBuilder(row).ifNotExists(MISSING, Q).build(put(row, "a:q=x"))));
        assertFails(noFamily, () -> table.checkAndMutate(
                CheckAndMutate.newBuilder(row).ifNotExists(A, Q).build(put(row, "missing:q=x"))));
        assertEquals("", read());
    }

    @Test
    public void aTableThatExists() {
        TableDescriptor again = Tables.schema(table.getName(), Tables.family("other")).build();
        assertFails(TableExistsException.class, () -> admin.createTable(again));
    }

    @Test
    public void aTableThatIsNotDisabled() {
        assertFails(TableNotDisabledException.class, () -> admin.deleteTable(table.getName()));
        assertFails(TableNotDisabledException.class, () -> admin.truncateTable(table.getName(), true));
        assertFails(TableNotDisabledException.class, () -> admin.enableTable(table.getName()));
    }

    @Test
    public void impossibleFamilyChanges() throws Exception {
        TableName name = Tables.create(admin, "", Tables.family("a"));
        Class<InvalidFamilyOperationException> invalid = InvalidFamilyOperationException.class;
        assertFails(invalid, () -> admin.addColumnFamily(name, Tables.family("a").build()));
        assertFails(invalid, () -> admin.modifyColumnFamily(name, Tables.family("missing").build()));
        assertFails(invalid, () -> admin.deleteColumnFamily(name, MISSING));
        assertFails(invalid, () -> admin.deleteColumnFamily(name, A));
    }

    @Test
    public void impossibleSchemas() throws Exception {
        for (TableDescriptorBuilder schema : List.of(
                Tables.schema(absent),
                Tables.schema(absent, Tables.family("a").setMaxVersions(2).setMinVersions(3)),
                Tables.schema(absent, Tables.family("a").setTimeToLive(0)))) {
            assertFails(DoNotRetryIOException.class, () -> admin.createTable(schema.build()));
        }
        assertFalse(admin.tableExists(absent));
    }

    @Test
    public void aCounterThatIsNotEightBytesWide() throws Exception {
        write("a:q=four a:r=");
        Increment both = new Increment(row).addColumn(A, Q, 1).addColumn(B, Q, 1);
        assertFails(DoNotRetryIOException.class, () -> table.increment(both));
        assertFails(DoNotRetryIOException.class, () -> table.incrementColumnValue(row, A, R, 1));
        assertEquals("a:q=four a:r=", read());
    }

    /** The client refuses such a put by itself, but lets an append through. */
    @Test
    public void anOversizedCell() throws Exception {
        Append append = new Append(row).addColumn(A, Q, new byte[CELL_LIMIT + 1]);
        assertFails(DoNotRetryIOException.class, () -> table.append(append));
        assertFalse(table.exists(new Get(row)));
    }

    @Test
    public void aCellThatAnAppendWouldMakeOversized() throws Exception {
        Append half = new Append(row).addColumn(A, Q, new byte[CELL_LIMIT / 2 + 1]).setReturnResults(false);
        table.append(half);
        assertFails(DoNotRetryIOException.class, () -> table.append(half));
        assertEquals(CELL_LIMIT / 2 + 1, table.get(new Get(row)).value().length);
    }
}
