import static org.junit.Assert.assertEquals;

import org.apache.hadoop.hbase.DoNotRetryIOException;
import org.apache.hadoop.hbase.client.Append;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Increment;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.RowMutations;
import org.apache.hadoop.hbase.regionserver.NoSuchColumnFamilyException;
import org.apache.hadoop.hbase.util.Bytes;
import org.junit.Test;

/** Several mutations of one row, applied atomically. */
public class RowMutationsTest extends ClientTest {
    @Test
    public void putsAndDeletesApplyTogether() throws Exception {
        write("a:q=old b:q=old");
        table.mutateRow(atomically(put(row, "a:r=new"), new Delete(row).addColumns(A, Q), put(row, "v:q=new")));
        assertEquals("a:r=new b:q=old v:q=new", read());
    }

    @Test
    public void incrementsAndAppendsReturnOneMergedResult() throws Exception {
        write("b:q=x");
        Result result = table.mutateRow(atomically(
                new Append(row).addColumn(B, Q, bytes("y")), put(row, "v:q=put"),
                new Increment(row).addColumn(A, Q, 7)));
        String changed = "a:q=" + text(Bytes.toBytes(7L)) + " b:q=xy";
        // HBase leaves the merged cells in request order.
        assertEquals(changed, String.join(" ", words(values(result)).sorted().toList()));
        assertEquals(changed + " v:q=put", read());
    }

    @Test
    public void anUnknownFamilyUndoesEverything() throws Exception {
        write("b:q=old");
        RowMutations mutations = atomically(put(row, "a:q=x"), new Delete(row).addFamily(B), put(row, "missing:q=x"));
        assertFails(NoSuchColumnFamilyException.class, () -> table.mutateRow(mutations));
        assertEquals("b:q=old", read());
    }

    @Test
    public void aBadCounterUndoesEverything() throws Exception {
        write("a:q=four");
        RowMutations mutations = atomically(put(row, "b:q=x"), new Increment(row).addColumn(A, Q, 1));
        assertFails(DoNotRetryIOException.class, () -> table.mutateRow(mutations));
        assertEquals("a:q=four", read());
    }
}
