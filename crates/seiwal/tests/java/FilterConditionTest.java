import static org.apache.hadoop.hbase.CompareOperator.EQUAL;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import java.util.List;
import org.apache.hadoop.hbase.client.CheckAndMutate;
import org.apache.hadoop.hbase.client.CheckAndMutateResult;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.filter.Filter;
import org.apache.hadoop.hbase.filter.FilterList;
import org.apache.hadoop.hbase.filter.KeyOnlyFilter;
import org.apache.hadoop.hbase.io.TimeRange;
import org.junit.Test;

/** checkAndMutate with a filter as its condition. */
public class FilterConditionTest extends ClientTest {
    private static Filter is(byte[] family, byte[] qualifier, String value) {
        return FilterTest.having(family, qualifier, EQUAL, FilterTest.binary(value));
    }

    private CheckAndMutate putIf(Filter filter, String cells) {
        return CheckAndMutate.newBuilder(row).ifMatches(filter).build(put(row, cells));
    }

    @Test
    public void itMayLookAtSeveralFamilies() throws Exception {
        assertFalse(table.checkAndMutate(putIf(new KeyOnlyFilter(), "a:r=no")).isSuccess());
        write("a:q=1 b:q=2");
        assertFalse(table.checkAndMutate(putIf(new FilterList(is(A, Q, "1"), is(B, Q, "3")), "a:r=no")).isSuccess());
        assertTrue(table.checkAndMutate(putIf(new FilterList(is(A, Q, "1"), is(B, Q, "2")), "a:r=yes")).isSuccess());
        assertEquals("a:q=1 a:r=yes b:q=2", read());
    }

    @Test
    public void itKeepsToItsTimeRange() throws Exception {
        write("v:q@1=old v:q@5=new");
        CheckAndMutate.Builder ifOld = CheckAndMutate.newBuilder(row).ifMatches(is(V, Q, "old"));
        assertFalse(table.checkAndMutate(ifOld.build(new Delete(row))).isSuccess());
        assertTrue(table.checkAndMutate(ifOld.timeRange(TimeRange.until(5)).build(new Delete(row))).isSuccess());
        assertEquals("", read());
    }

    @Test
    public void inABatchEachSeesThoseBeforeIt() throws Exception {
        write("a:q=0");
        Object[] outcomes =
                batch(putIf(is(A, Q, "0"), "a:q=1"), putIf(is(A, Q, "0"), "a:q=no"), putIf(is(A, Q, "1"), "a:q=2"));
        assertEquals("true false true", join(List.of(outcomes), one -> "" + ((CheckAndMutateResult) one).isSuccess()));
        assertEquals("a:q=2", read());
    }
}
