import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;

import java.io.IOException;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Get;
import org.junit.Before;
import org.junit.Test;

/** The four kinds of delete, delete-latest and row deletes. */
public class DeleteTest extends ClientTest {
    @Before
    public void load() throws Exception {
        write("a:q@2=a v:q@1=x v:q@2=y v:q@3=z v:r@2=r");
    }

    private void assertLeaves(String expected, Delete delete) throws IOException {
        table.delete(delete);
        assertEquals(expected, history());
    }

    @Test
    public void oneVersion() throws Exception {
        assertLeaves("a:q@2=a v:q@3=z v:q@1=x v:r@2=r", new Delete(row).addColumn(V, Q, 2));
    }

    @Test
    public void aColumnUpToATimestamp() throws Exception {
        assertLeaves("a:q@2=a v:q@3=z v:r@2=r", new Delete(row).addColumns(V, Q, 2));
    }

    @Test
    public void aWholeColumn() throws Exception {
        assertLeaves("a:q@2=a v:r@2=r", new Delete(row).addColumns(V, Q));
    }

    @Test
    public void oneVersionOfAFamily() throws Exception {
        assertLeaves("a:q@2=a v:q@3=z v:q@1=x", new Delete(row).addFamilyVersion(V, 2));
    }

    @Test
    public void aFamilyUpToATimestamp() throws Exception {
        assertLeaves("a:q@2=a v:q@3=z", new Delete(row).addFamily(V, 2));
    }

    @Test
    public void aWholeFamily() throws Exception {
        assertLeaves("a:q@2=a", new Delete(row).addFamily(V));
    }

    @Test
    public void aRowUpToATimestamp() throws Exception {
        assertLeaves("v:q@3=z", new Delete(row, 2));
    }

    @Test
    public void aWholeRow() throws Exception {
        assertLeaves("", new Delete(row));
        assertFalse(table.exists(new Get(row)));
        assertEquals(List.of(), scan(scanOfRow()));
    }

    @Test
    public void severalKindsAtOnce() throws Exception {
        assertLeaves(
                "v:q@2=y", new Delete(row).addFamily(A).addColumn(V, Q, 3).addFamilyVersion(V, 1).addColumns(V, R));
    }

    @Test
    public void theLatestVersionUncoversTheOneBefore() throws Exception {
        assertLeaves("a:q@2=a v:q@2=y v:q@1=x v:r@2=r", new Delete(row).addColumn(V, Q));
        assertLeaves("a:q@2=a v:q@1=x v:r@2=r", new Delete(row).addColumn(V, Q));
    }

    @Test
    public void theLatestVersionTwiceInOneDeleteReachesFurtherBack() throws Exception {
        assertLeaves("a:q@2=a v:q@1=x v:r@2=r", new Delete(row).addColumn(V, Q).addColumn(V, Q));
    }

    @Test
    public void deletingWhatIsNotThereChangesNothing() throws Exception {
        String before = history();
        assertLeaves(before, new Delete(row).addColumn(V, MISSING).addColumn(V, Q, 9).addFamily(B));
        assertLeaves(before, new Delete(rowAt("z")));
    }

    @Test
    public void theEmptyQualifierIsAColumnLikeAnyOther() throws Exception {
        String before = history();
        write("v:@2=bare");
        assertLeaves(before, new Delete(row).addColumns(V, EMPTY));
    }

    @Test
    public void aDeleteAtTheServersClockSparesFutureCells() throws Exception {
        String future = "v:q@" + (System.currentTimeMillis() + TimeUnit.DAYS.toMillis(1)) + "=future";
        write(future);
        assertLeaves(future, new Delete(row));
    }

    @Test
    public void aDeleteHidesLaterPutsThatItsTimestampCovers() throws Exception {
        table.delete(new Delete(row).addFamily(A, 5).addColumns(V, Q, 5).addColumn(V, R, 5).addFamilyVersion(B, 5));
        write("a:r@5=no a:s@6=yes b:q@5=no b:r@4=yes v:q@4=no v:q@6=yes v:r@5=no v:r@4=yes");
        assertEquals("a:s@6=yes b:r@4=yes v:q@6=yes v:r@4=yes v:r@2=r", history());
    }

    @Test
    public void aDeleteAppliesToReadsOfEarlierTimeRanges() throws Exception {
        table.delete(new Delete(row).addColumns(V, Q, 9));
        assertEquals("a:q@2=a v:r@2=r", versions(table.get(new Get(row).setTimeRange(0, 3))));
    }

    @Test
    public void aDeleteAppliesToFlushedCells() throws Exception {
        admin.flush(table.getName());
        assertLeaves("v:q@2=y v:q@1=x v:r@2=r", new Delete(row).addFamily(A).addColumn(V, Q));
    }
}
