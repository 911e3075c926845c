import static org.junit.Assert.assertEquals;

import java.io.IOException;
import java.util.List;
import org.apache.hadoop.hbase.DoNotRetryIOException;
import org.apache.hadoop.hbase.KeepDeletedCells;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Scan;
import org.junit.Test;

/** Raw scans, and families that keep deleted cells. */
public class HistoryTest extends ClientTest {
    private static final Fixture FIXTURE = new Fixture(
            "",
            List.of(),
            Tables.family("a").setMaxVersions(5).setKeepDeletedCells(KeepDeletedCells.TRUE),
            Tables.family("b").setMaxVersions(5));

    @Override
    Fixture fixture() {
        return FIXTURE;
    }

    private String raw(Scan scan) throws IOException {
        return join(scan(scan.setRaw(true)), Notation::versions);
    }

    private String before(long end) throws IOException {
        return versions(table.get(new Get(row).readAllVersions().setTimeRange(0, end)));
    }

    @Test
    public void thePastShowsWhatWasDeletedLater() throws Exception {
        write("a:q@1=one a:q@3=three a:r@2=two b:q@1=gone");
        table.delete(new Delete(row, 5).addColumn(A, Q, 3).addColumns(A, R, 4).addColumns(B, Q, 4));
        table.delete(new Delete(row, 7));
        for (int flushes = 0; flushes < 2; flushes++) {
            assertEquals("", history());
            assertEquals("", before(8));
            assertEquals("a:q@1=one", before(7));
            assertEquals("a:q@1=one a:r@2=two", before(4));
            admin.flush(table.getName());
        }
    }

    @Test
    public void aRawScanHasMarkersInTheirOrder() throws Exception {
        write("a:@4=unnamed a:q@1=one a:q@2=two a:q@3=three");
        table.delete(new Delete(row).addFamily(A, 4).addFamilyVersion(A, 6).addColumn(A, Q, 3).addColumns(A, Q, 3));
        String markers = "a:@6!DeleteFamilyVersion a:@4!DeleteFamily a:@4=unnamed a:q@3!DeleteColumn a:q@3!Delete";
        assertEquals(markers + " a:q@3=three a:q@2=two a:q@1=one", raw(scanOfRow().readAllVersions()));
        assertEquals(markers + " a:q@3=three", raw(scanOfRow()));
        assertEquals("a:q@2=two", raw(scanOfRow().readAllVersions().setTimeRange(2, 3)));
        assertEquals(markers + " a:q@3=three", raw(scanOfRow().setBatch(2)));
    }

    @Test
    public void aRawScanOfAnOrdinaryFamilyHasMarkersAndLiveCells() throws Exception {
        write("b:q@9=live");
        table.delete(new Delete(row).addFamily(B, 2).addColumns(B, R, 3));
        assertEquals("b:@2!DeleteFamily b:q@9=live b:r@3!DeleteColumn", raw(scanOfRow()));
    }

    @Test
    public void aRawScanNamesNoColumn() {
        assertFails(DoNotRetryIOException.class, () -> raw(scanOfRow().addColumn(A, Q)));
    }
}
