import static org.apache.hadoop.hbase.CompareOperator.EQUAL;
import static org.apache.hadoop.hbase.CompareOperator.GREATER;
import static org.apache.hadoop.hbase.CompareOperator.GREATER_OR_EQUAL;
import static org.apache.hadoop.hbase.CompareOperator.LESS;
import static org.apache.hadoop.hbase.CompareOperator.LESS_OR_EQUAL;
import static org.apache.hadoop.hbase.CompareOperator.NOT_EQUAL;
import static org.junit.Assert.assertEquals;

import java.util.regex.Pattern;
import org.apache.hadoop.hbase.CompareOperator;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.filter.BinaryPrefixComparator;
import org.apache.hadoop.hbase.filter.Filter;
import org.apache.hadoop.hbase.filter.InclusiveStopFilter;
import org.apache.hadoop.hbase.filter.LongComparator;
import org.apache.hadoop.hbase.filter.NullComparator;
import org.apache.hadoop.hbase.filter.PageFilter;
import org.apache.hadoop.hbase.filter.RegexStringComparator;
import org.apache.hadoop.hbase.filter.RowFilter;
import org.apache.hadoop.hbase.filter.SingleColumnValueExcludeFilter;
import org.apache.hadoop.hbase.filter.SingleColumnValueFilter;
import org.apache.hadoop.hbase.filter.SubstringComparator;
import org.junit.Test;

/** Filters that keep or drop whole rows, and the comparators. */
public class RowFilterTest extends FilterTest {
    @Test
    public void byPrefix() throws Exception {
        assertRows("a1 a2", prefix("a"));
        assertRows("c1 c2", prefix("c"));
        assertRows("", prefix("a11"));
        assertRowsReversed("c2 c1", prefix("c"));
        assertRowsReversed("a2 a1", prefix("a"));
        assertCells("", "b1", prefix("a"));
    }

    @Test
    public void aPageStartsAgainInEachRegion() throws Exception {
        assertRows("a1 a2 c1 c2", new PageFilter(2));
        assertRowsReversed("w b1", new PageFilter(1));
        assertEquals("a1 a2", rowKeys(scan(new Scan().setFilter(new PageFilter(2)).setLimit(2))));
    }

    @Test
    public void inclusiveStop() throws Exception {
        assertRows("a1 a2 b1 c1", new InclusiveStopFilter(bytes("c1")));
        assertRows("a1 a2", new InclusiveStopFilter(bytes("b")));
        assertRowsReversed("w c2 c1 b1", new InclusiveStopFilter(bytes("b1")));
    }

    @Test
    public void theStoredBytesAreOnTheLeftOfEveryOperator() throws Exception {
        assertRows("a1 a2", new RowFilter(LESS, binary("b1")));
        assertRows("a1 a2 b1", new RowFilter(LESS_OR_EQUAL, binary("b1")));
        assertRows("b1", new RowFilter(EQUAL, binary("b1")));
        assertRows("a1 a2 c1 c2 w", new RowFilter(NOT_EQUAL, binary("b1")));
        assertRows("b1 c1 c2 w", new RowFilter(GREATER_OR_EQUAL, binary("b1")));
        assertRows("c1 c2 w", new RowFilter(GREATER, binary("b1")));
        assertRows("", new RowFilter(CompareOperator.NO_OP, binary("b1")));
    }

    @Test
    public void binaryPrefixComparator() throws Exception {
        assertRows("c1 c2", new RowFilter(EQUAL, new BinaryPrefixComparator(bytes("c"))));
        assertRows("w", new RowFilter(GREATER, new BinaryPrefixComparator(bytes("c"))));
        assertRows("", new RowFilter(EQUAL, new BinaryPrefixComparator(bytes("ww"))));
    }

    @Test
    public void longComparatorIsSigned() throws Exception {
        assertRows("a2", having(B, AGE, LESS, new LongComparator(0)));
        assertRows("a1 c1", having(B, AGE, GREATER_OR_EQUAL, new LongComparator(30)));
    }

    @Test
    public void nullComparatorEqualsNoStoredValueNotEvenAnEmptyOne() throws Exception {
        assertRows("", having(A, bytes("note"), EQUAL, new NullComparator()));
        assertRows("c1", having(A, bytes("note"), NOT_EQUAL, new NullComparator()));
        assertRows("c1 w", new SingleColumnValueFilter(A, NAME, EQUAL, new NullComparator()));
    }

    @Test
    public void substringComparatorIgnoresCase() throws Exception {
        assertRows("a1 b1", having(A, NAME, EQUAL, new SubstringComparator("aNN")));
        assertRows("a2 c2", having(A, NAME, NOT_EQUAL, new SubstringComparator("aNN")));
    }

    @Test
    public void regexComparatorMatchesAnywhereInJavaSyntax() throws Exception {
        assertRows("a1 b1 c1", new RowFilter(EQUAL, new RegexStringComparator("1")));
        assertRows("w", new RowFilter(NOT_EQUAL, new RegexStringComparator("^[a-c]\\d$")));
        assertRows("b1", having(A, NAME, EQUAL, new RegexStringComparator("ann")));
        assertRows("a1 b1", having(A, NAME, EQUAL, new RegexStringComparator("ann", Pattern.CASE_INSENSITIVE)));
        assertRows("a1", having(A, NAME, EQUAL, new RegexStringComparator("(\\p{Lower})\\1(?!a)")));
    }

    @Test
    public void aColumnValuePassesRowsWithoutTheColumnUnlessToldOtherwise() throws Exception {
        assertRows("a2 c1 w", new SingleColumnValueFilter(A, NAME, EQUAL, bytes("Bob")));
        assertRows("a2", having(A, NAME, EQUAL, binary("Bob")));
        assertRowsReversed("c2 b1", having(A, NAME, GREATER, binary("Bob")));
    }

    @Test
    public void aColumnValueKeepsOrDropsTheWholeRow() throws Exception {
        assertCells("a:c=1 a:ca=2 a:cb=3 a:d=4 a:e=5 b:c=6 b:f=7", "w", having(B, bytes("c"), EQUAL, binary("6")));
        assertCells("", "w", having(B, bytes("c"), EQUAL, binary("1")));
    }

    @Test
    public void aColumnValueSeesOnlySelectedColumns() throws Exception {
        Filter filter = having(A, NAME, EQUAL, binary("Bob"));
        assertEquals("", rowKeys(scan(new Scan().addFamily(B).setFilter(filter))));
    }

    @Test
    public void aColumnValueTestsOlderVersionsOnlyWhenAsked() throws Exception {
        SingleColumnValueFilter filter = having(V, Q, EQUAL, binary("old"));
        assertEquals("", rowKeys(scan(new Scan().readAllVersions().setFilter(filter))));
        filter.setLatestVersionOnly(false);
        assertEquals("c2", rowKeys(scan(new Scan().readAllVersions().setFilter(filter))));
    }

    @Test
    public void theExcludingVariantDropsTheTestedColumn() throws Exception {
        SingleColumnValueFilter filter = new SingleColumnValueExcludeFilter(A, NAME, GREATER, bytes("Bob"));
        filter.setFilterIfMissing(true);
        assertScan("c2[v:q=new v:r=other]", filter);
    }
}
