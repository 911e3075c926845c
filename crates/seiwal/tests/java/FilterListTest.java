import static org.apache.hadoop.hbase.CompareOperator.EQUAL;
import static org.apache.hadoop.hbase.CompareOperator.GREATER;
import static org.apache.hadoop.hbase.CompareOperator.NOT_EQUAL;

import org.apache.hadoop.hbase.filter.ColumnPaginationFilter;
import org.apache.hadoop.hbase.filter.ColumnRangeFilter;
import org.apache.hadoop.hbase.filter.Filter;
import org.apache.hadoop.hbase.filter.FilterList;
import org.apache.hadoop.hbase.filter.FilterList.Operator;
import org.apache.hadoop.hbase.filter.FirstKeyOnlyFilter;
import org.apache.hadoop.hbase.filter.KeyOnlyFilter;
import org.apache.hadoop.hbase.filter.LongComparator;
import org.apache.hadoop.hbase.filter.PageFilter;
import org.apache.hadoop.hbase.filter.RowFilter;
import org.apache.hadoop.hbase.filter.SubstringComparator;
import org.apache.hadoop.hbase.filter.ValueFilter;
import org.junit.Test;

/** Filters combined with AND and OR. */
public class FilterListTest extends FilterTest {
    private static Filter all(Filter... members) {
        return new FilterList(Operator.MUST_PASS_ALL, members);
    }

    private static Filter any(Filter... members) {
        return new FilterList(Operator.MUST_PASS_ONE, members);
    }

    private static Filter value(String value) {
        return new ValueFilter(EQUAL, binary(value));
    }

    @Test
    public void anEmptyListPassesEverything() throws Exception {
        assertRows("a1 a2 b1 c1 c2 w", all());
        assertRows("a1 a2 b1 c1 c2 w", any());
    }

    @Test
    public void rowAndCellFiltersIntersect() throws Exception {
        assertScan("a1[a:name=Ann] a2[a:name=Bob]", all(prefix("a"), columnPrefix("n")));
        assertRows("", all(prefix("a"), prefix("c")));
    }

    @Test
    public void rowFiltersUnite() throws Exception {
        assertRows("a1 a2 w", any(prefix("a"), prefix("w")));
        assertRowsReversed("w b1", any(prefix("b"), new RowFilter(EQUAL, binary("w"))));
    }

    @Test
    public void seekingFiltersUniteWithoutSkippingEachOthersCells() throws Exception {
        Filter range = new ColumnRangeFilter(bytes("e"), true, bytes("f"), true);
        assertCells("a:c=1 a:cb=3 a:e=5 b:f=7", "w", any(range, columnPrefix("cb"), value("1")));
    }

    @Test
    public void aRowFilterUnitesWithACellFilter() throws Exception {
        assertScan("b1[a:name=Joanna] w[a:d=4]", any(prefix("b"), value("4")));
    }

    @Test
    public void columnValuesCombine() throws Exception {
        Filter adult = having(B, AGE, GREATER, new LongComparator(17));
        Filter doubleN = having(A, NAME, EQUAL, new SubstringComparator("nn"));
        assertRows("a1", all(adult, doubleN));
        assertRows("a1 b1 c1", any(adult, doubleN));
    }

    @Test
    public void listsNest() throws Exception {
        assertScan(
                "a2[a:name=Bob] w[a:ca=2 b:c=6]",
                any(all(prefix("a"), value("Bob")), all(columnPrefix("c"), any(value("2"), value("4"), value("6")))));
    }

    @Test
    public void aCountingMemberSeesOnlyWhatEarlierMembersPassed() throws Exception {
        Filter aboveTwo = new ValueFilter(GREATER, binary("2"));
        assertCells("a:cb=3 a:d=4 a:e=5", "w", all(aboveTwo, new ColumnPaginationFilter(3, 0)));
        assertCells("a:cb=3", "w", all(new ColumnPaginationFilter(3, 0), aboveTwo));
    }

    @Test
    public void aPageCountsOnlyMatchingRows() throws Exception {
        assertRows("a2 c2", all(having(A, NAME, NOT_EQUAL, binary("Ann")), new PageFilter(1)));
    }

    @Test
    public void rowCountersAskForOneEmptyCellOfEachRow() throws Exception {
        assertScan("c1[a:note=] c2[a:name=]", all(prefix("c"), new FirstKeyOnlyFilter(), new KeyOnlyFilter()));
    }

    @Test
    public void valuesAreTestedBeforeTheyAreStripped() throws Exception {
        assertScan("w[a:d=]", all(new KeyOnlyFilter(), value("4")));
    }

    @Test
    public void onlyTheBranchThatPassedACellStripsIt() throws Exception {
        assertScan("w[a:d= a:e=5]", any(all(value("4"), new KeyOnlyFilter()), value("5")));
    }
}
