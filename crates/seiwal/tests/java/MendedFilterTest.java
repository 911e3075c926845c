import org.apache.hadoop.hbase.filter.Filter;
import org.apache.hadoop.hbase.filter.FilterList;
import org.apache.hadoop.hbase.filter.InclusiveStopFilter;
import org.apache.hadoop.hbase.filter.MultiRowRangeFilter.RowRange;
import org.apache.hadoop.hbase.filter.SkipFilter;
import org.apache.hadoop.hbase.filter.WhileMatchFilter;
import org.junit.Test;

/** Filters where HBase 2.6.4 loses rows, fails or never answers. */
public class MendedFilterTest extends FilterTest {
    private static final Filter RANGES =
            KeyFilterTest.ranges(new RowRange("c1", false, "", false), new RowRange("a2", true, "b1", false));

    @Test
    public void reversedScansSeek() throws Exception {
        assertRowsReversed("w c2 a2", RANGES);
        assertRowsReversed("c1 b1 a1", KeyFilterTest.fuzzy("?1"));
    }

    @Test
    public void aKeyMustReachThePatternsLastFixedByte() throws Exception {
        assertRows("a2 c2", KeyFilterTest.fuzzy("?2??"));
    }

    @Test
    public void wrappedFiltersKnowTheRowAndTheDirection() throws Exception {
        assertRows("a2 c2 w", new SkipFilter(RANGES));
        assertRowsReversed("w c2", new WhileMatchFilter(new InclusiveStopFilter(bytes("c2"))));
    }

    @Test
    public void aListSeeksToItsNearestMatch() throws Exception {
        assertRows("a2 b1 c2 w", new FilterList(FilterList.Operator.MUST_PASS_ONE, RANGES, prefix("b")));
    }
}
