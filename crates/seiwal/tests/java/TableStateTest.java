import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.util.List;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.TableNotEnabledException;
import org.apache.hadoop.hbase.TableNotFoundException;
import org.apache.hadoop.hbase.client.CompactionState;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Scan;
import org.junit.Before;
import org.junit.Test;

/** Disabling, enabling, truncating, deleting, flushing and compacting tables. */
public class TableStateTest extends ClientTest {
    private TableName name;

    @Before
    public void load() throws Exception {
        name = useNewTable("m");
        table.put(List.of(put("c", "a:q=1"), put("x", "b:q=2")));
    }

    private String contents() throws IOException {
        return rows(scan(new Scan()), Notation::values);
    }

    private void assertEnabled(boolean enabled) throws IOException {
        assertEquals("enabled", enabled, admin.isTableEnabled(name));
        assertEquals("disabled", !enabled, admin.isTableDisabled(name));
        assertEquals("available", enabled, admin.isTableAvailable(name));
        assertTrue(admin.tableExists(name));
    }

    @Test
    public void aDisabledTableServesNothingAndKeepsItsData() throws Exception {
        assertEnabled(true);
        admin.disableTable(name);
        assertEnabled(false);
        assertFails(TableNotEnabledException.class, () -> admin.disableTable(name));
        assertFails(TableNotEnabledException.class, this::read);
        assertFails(TableNotEnabledException.class, () -> write("a:q=refused"));
        assertFails(TableNotEnabledException.class, this::contents);

        admin.addColumnFamily(name, Tables.family("c").build());
        admin.enableTable(name);
        assertEnabled(true);
        table.put(put("x", "c:q=3"));
        assertEquals("c[a:q=1] x[b:q=2 c:q=3]", contents());
    }

    @Test
    public void truncatingMayKeepTheSplits() throws Exception {
        assertTruncates(true, " m");
    }

    @Test
    public void truncatingMayDropTheSplits() throws Exception {
        assertTruncates(false, "");
    }

    private void assertTruncates(boolean keepSplits, String startKeys) throws IOException {
        table.delete(new Delete(bytes("y")));
        admin.disableTable(name);
        admin.truncateTable(name, keepSplits);
        assertEnabled(true);
        assertEquals(startKeys, join(admin.getRegions(name), region -> text(region.getStartKey())));
        assertEquals("", contents());
        table.put(put("y", "b:q@1=new"));
        assertEquals("no delete outlives a truncation", "y[b:q=new]", contents());
    }

    @Test
    public void aDeletedTablesNameStartsAfresh() throws Exception {
        Tables.drop(admin, name);
        assertFalse(admin.tableExists(name));
        assertFalse(List.of(admin.listTableNames()).contains(name));
        assertFails(TableNotFoundException.class, this::read);

        admin.createTable(Tables.schema(name, Tables.family("a")).build(), keys("d"));
        table.put(put("y", "a:q=new"));
        assertEquals("y[a:q=new]", contents());
    }

    @Test
    public void flushesAndCompactionsChangeNoAnswer() throws Exception {
        admin.flush(name);
        batch(new Delete(bytes("c")), put("d", "a:q=3"), put("x", "b:q=4"));
        admin.flush(name, B);
        admin.flushRegion(admin.getRegions(name).get(0).getRegionName());
        assertEquals("d[a:q=3] x[b:q=4]", contents());

        admin.compact(name);
        admin.majorCompact(name);
        while (admin.getCompactionState(name) != CompactionState.NONE) {
            Thread.sleep(20);
        }
        assertEquals("d[a:q=3] x[b:q=4]", contents());
    }
}
