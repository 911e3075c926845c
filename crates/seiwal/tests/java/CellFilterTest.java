import static org.apache.hadoop.hbase.CompareOperator.EQUAL;
import static org.apache.hadoop.hbase.CompareOperator.GREATER;
import static org.apache.hadoop.hbase.CompareOperator.NOT_EQUAL;
import static org.junit.Assert.assertEquals;

import java.util.List;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.filter.BinaryPrefixComparator;
import org.apache.hadoop.hbase.filter.ColumnPaginationFilter;
import org.apache.hadoop.hbase.filter.ColumnRangeFilter;
import org.apache.hadoop.hbase.filter.FamilyFilter;
import org.apache.hadoop.hbase.filter.Filter;
import org.apache.hadoop.hbase.filter.FirstKeyOnlyFilter;
import org.apache.hadoop.hbase.filter.KeyOnlyFilter;
import org.apache.hadoop.hbase.filter.MultipleColumnPrefixFilter;
import org.apache.hadoop.hbase.filter.QualifierFilter;
import org.apache.hadoop.hbase.filter.RegexStringComparator;
import org.apache.hadoop.hbase.filter.SubstringComparator;
import org.apache.hadoop.hbase.filter.TimestampsFilter;
import org.apache.hadoop.hbase.filter.ValueFilter;
import org.apache.hadoop.hbase.util.Bytes;
import org.junit.Test;

/** Filters that keep, drop or change single cells. */
public class CellFilterTest extends FilterTest {
    @Test
    public void keyOnly() throws Exception {
        assertCells("a:name= b:age=", "a1", new KeyOnlyFilter());
        assertCells("a:name=" + text(Bytes.toBytes(6)), "b1", new KeyOnlyFilter(true));
    }

    @Test
    public void firstKeyOnly() throws Exception {
        assertScan(
                "a1[a:name=Ann] a2[a:name=Bob] b1[a:name=Joanna] c1[a:note=] c2[a:name=Cy] w[a:c=1]",
                new FirstKeyOnlyFilter());
    }

    @Test
    public void columnRange() throws Exception {
        assertCells("a:ca=2 a:cb=3 a:d=4", "w", new ColumnRangeFilter(bytes("ca"), true, bytes("d"), true));
        assertCells("a:cb=3", "w", new ColumnRangeFilter(bytes("ca"), false, bytes("d"), false));
        assertCells("a:c=1 b:c=6", "w", new ColumnRangeFilter(null, true, bytes("ca"), false));
        assertCells("a:e=5 b:f=7", "w", new ColumnRangeFilter(bytes("d"), false, null, false));
    }

    @Test
    public void byColumnPrefix() throws Exception {
        assertScan("w[a:c=1 a:ca=2 a:cb=3 b:c=6]", columnPrefix("c"));
        assertRowsReversed("c1 a2 a1", columnPrefix("ag"));
    }

    @Test
    public void bySeveralColumnPrefixes() throws Exception {
        assertScan("c1[a:note=] w[a:cb=3 a:e=5 b:f=7]", new MultipleColumnPrefixFilter(keys("f no cb e")));
    }

    @Test
    public void byFamily() throws Exception {
        assertCells("b:c=6 b:f=7", "w", new FamilyFilter(EQUAL, binary("b")));
        assertScan("c2[v:q=new v:r=other]", new FamilyFilter(GREATER, binary("b")));
    }

    @Test
    public void byQualifier() throws Exception {
        assertScan("w[a:c=1 b:c=6]", new QualifierFilter(EQUAL, binary("c")));
        assertCells("a:d=4 a:e=5 b:f=7", "w", new QualifierFilter(NOT_EQUAL, new BinaryPrefixComparator(bytes("c"))));
    }

    @Test
    public void byValue() throws Exception {
        assertCells("a:e=5 b:c=6 b:f=7", "w", new ValueFilter(GREATER, binary("4")));
        assertScan("c1[a:note=]", new ValueFilter(EQUAL, binary("")));
        assertScan("a1[a:name=Ann] b1[a:name=Joanna]", new ValueFilter(EQUAL, new SubstringComparator("nn")));
    }

    @Test
    public void aValueFilterComesBeforeTheRequestedVersionCount() throws Exception {
        Filter notNew = new ValueFilter(EQUAL, new RegexStringComparator("old|mid"));
        assertCells("v:q=mid", "c2", 1, notNew);
        assertCells("v:q=mid v:q=old", "c2", 3, notNew);
    }

    @Test
    public void byTimestamps() throws Exception {
        assertCells("v:q=new v:q=old", "c2", 3, new TimestampsFilter(List.of(1L, 3L, 9L)));
        assertCells("v:q=mid v:r=other", "c2", 1, new TimestampsFilter(List.of(1L, 2L), true));
        assertRows("", new TimestampsFilter(List.of()));
    }

    @Test
    public void columnPaginationCountsAcrossFamilies() throws Exception {
        assertCells("a:e=5 b:c=6", "w", new ColumnPaginationFilter(2, 4));
        assertCells("a:d=4 a:e=5", "w", new ColumnPaginationFilter(2, bytes("cc")));
        assertScan("c2[v:r=other] w[a:cb=3]", new ColumnPaginationFilter(1, 2));
    }

    @Test
    public void columnPaginationGivesOneVersionOfEachColumn() throws Exception {
        assertCells("v:q=new v:r=other", "c2", 3, new ColumnPaginationFilter(5, 1));
    }

    @Test
    public void aCellFilterKeepsItsPlaceAcrossBatches() throws Exception {
        Scan scan = new Scan().withStartRow(bytes("w")).setBatch(2).setCaching(1);
        scan.setFilter(new ColumnPaginationFilter(3, 1));
        assertEquals("w[a:ca=2 a:cb=3] w[a:d=4]", rows(scan(scan), Notation::values));
    }
}
