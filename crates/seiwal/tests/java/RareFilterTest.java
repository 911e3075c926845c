import static org.apache.hadoop.hbase.CompareOperator.EQUAL;
import static org.apache.hadoop.hbase.CompareOperator.GREATER;
import static org.apache.hadoop.hbase.CompareOperator.LESS;
import static org.apache.hadoop.hbase.CompareOperator.NOT_EQUAL;
import static org.junit.Assert.assertEquals;

import java.math.BigDecimal;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.filter.BigDecimalComparator;
import org.apache.hadoop.hbase.filter.BinaryComponentComparator;
import org.apache.hadoop.hbase.filter.BitComparator;
import org.apache.hadoop.hbase.filter.ColumnCountGetFilter;
import org.apache.hadoop.hbase.filter.ColumnValueFilter;
import org.apache.hadoop.hbase.filter.DependentColumnFilter;
import org.apache.hadoop.hbase.filter.FirstKeyValueMatchingQualifiersFilter;
import org.apache.hadoop.hbase.filter.RowFilter;
import org.apache.hadoop.hbase.filter.SkipFilter;
import org.apache.hadoop.hbase.filter.ValueFilter;
import org.apache.hadoop.hbase.filter.WhileMatchFilter;
import org.apache.hadoop.hbase.util.Bytes;
import org.junit.Test;

/** Filters that wrap another or go by one column, and the comparators for numbers and bits. */
public class RareFilterTest extends FilterTest {
    @Test
    public void skippingDropsARowForOneCell() throws Exception {
        assertRows("a1 b1 c1 c2 w", new SkipFilter(new ValueFilter(NOT_EQUAL, binary("Bob"))));
    }

    @Test
    public void whileEndsTheRegionAtTheFirstMiss() throws Exception {
        Scan first = new Scan().withStopRow(bytes("c"));
        assertEquals("a1", rowKeys(scan(first.setFilter(new WhileMatchFilter(new RowFilter(NOT_EQUAL, binary("a2")))))));
        assertCells("a:c=1 a:ca=2", "w", new WhileMatchFilter(new ValueFilter(NOT_EQUAL, binary("3"))));
    }

    @Test
    public void theValuesOfOneColumn() throws Exception {
        assertScan("a2[a:name=Bob] b1[a:name=Joanna] c2[a:name=Cy]", new ColumnValueFilter(A, NAME, GREATER, bytes("B")));
        assertCells("v:q=new v:q=old", "c2", 3, new ColumnValueFilter(V, Q, NOT_EQUAL, bytes("mid")));
    }

    @Test
    public void cellsWrittenWithAnother() throws Exception {
        assertCells("v:q=mid v:r=other", "c2", 3, new DependentColumnFilter(V, R));
        assertCells("v:r=other", "c2", 3, new DependentColumnFilter(V, Q, true, EQUAL, binary("mid")));
        assertCells("", "c2", 3, new DependentColumnFilter(V, MISSING));
    }

    @Test
    public void theFirstColumns() throws Exception {
        assertCells("a:c=1 a:ca=2 a:cb=3", "w", new ColumnCountGetFilter(3));
    }

    @Test
    @SuppressWarnings("deprecation")
    public void cellsUpToOneOfSomeColumns() throws Exception {
        Set<byte[]> qualifiers = new TreeSet<>(Bytes.BYTES_COMPARATOR);
        qualifiers.addAll(List.of(keys("cb e")));
        assertCells("a:c=1 a:ca=2 a:cb=3", "w", new FirstKeyValueMatchingQualifiersFilter(qualifiers));
    }

    @Test
    public void bitsAndComponents() throws Exception {
        assertRows("a2 c1", having(B, AGE, EQUAL, new BitComparator(Bytes.toBytes(1L), BitComparator.BitwiseOp.AND)));
        assertRows("a1", having(B, AGE, NOT_EQUAL, new BitComparator(Bytes.toBytes(30L), BitComparator.BitwiseOp.XOR)));
        assertRows("a2", having(B, AGE, GREATER, new BinaryComponentComparator(new byte[] {0, 41}, 6)));
    }

    @Test
    public void decimals() throws Exception {
        useNewTable("");
        table.put(words("-1E+30 0.10 0.1 0.100000000000000000000001 7")
                .map(number -> new Put(bytes(number)).addColumn(A, Q, Bytes.toBytes(new BigDecimal(number))))
                .toList());
        BigDecimalComparator tenth = new BigDecimalComparator(new BigDecimal("0.100"));
        assertRows("0.1 0.10", new ValueFilter(EQUAL, tenth));
        assertRows("-1E+30", new ValueFilter(LESS, tenth));
        assertRows("0.100000000000000000000001 7", new ValueFilter(GREATER, tenth));
    }
}
