import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.client.CheckAndMutate;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.filter.ColumnPaginationFilter;
import org.apache.hadoop.hbase.filter.ColumnRangeFilter;
import org.apache.hadoop.hbase.filter.Filter;
import org.apache.hadoop.hbase.util.Bytes;
import org.junit.Test;

/** Very wide rows and very large cells. */
public class LargeRowTest extends ClientTest {
    private static final int COLUMNS = 50_000;

    /** A table of its own, so that flushes elsewhere need not carry this data. */
    private static final Fixture FIXTURE = new Fixture("", List.of(), Tables.family("a"), Tables.family("b"));

    @Override
    Fixture fixture() {
        return FIXTURE;
    }

    private static byte[] column(int number) {
        return Bytes.toBytes(number);
    }

    /** Fills the row in five interleaved puts. A column's qualifier and its value are both its number. */
    private void writeWideRow() throws IOException {
        for (int first = 0; first < 5; first++) {
            Put put = new Put(row);
            for (int number = first; number < COLUMNS; number += 5) {
                put.addColumn(A, column(number), column(number));
            }
            table.put(put);
        }
    }

    private static void assertColumns(IntStream expected, List<Result> pieces) {
        List<Cell> cells = pieces.stream().flatMap(piece -> cells(piece).stream()).toList();
        int[] numbers = expected.toArray();
        assertArrayEquals(numbers, cells.stream().map(CellUtil::cloneQualifier).mapToInt(Bytes::toInt).toArray());
        assertArrayEquals(numbers, cells.stream().map(CellUtil::cloneValue).mapToInt(Bytes::toInt).toArray());
    }

    private void assertColumns(IntStream expected, Get get) throws IOException {
        assertColumns(expected, List.of(table.get(get)));
    }

    @Test
    public void aWideRowIsReadWholeInPiecesAndInPart() throws Exception {
        writeWideRow();
        assertColumns(IntStream.range(0, COLUMNS), new Get(row));

        List<Result> whole = scan(scanOfRow().setMaxResultSize(256 << 10).setReversed(true));
        assertEquals(1, whole.size());
        assertColumns(IntStream.range(0, COLUMNS), whole);

        List<Result> batches = scan(scanOfRow().setBatch(7000));
        assertEquals(8, batches.size());
        assertColumns(IntStream.range(0, COLUMNS), batches);

        assertColumns(IntStream.of(0, 31_337), new Get(row).addColumn(A, column(31_337)).addColumn(A, column(0)));
        Filter range = new ColumnRangeFilter(column(20_000), true, column(23_000), false);
        assertColumns(IntStream.range(20_000, 23_000), new Get(row).setFilter(range));
        assertColumns(IntStream.range(49_990, COLUMNS), new Get(row).setFilter(new ColumnPaginationFilter(20, 49_990)));
    }

    @Test
    public void aWideRowIsChangedInPartAndDeletedWhole() throws Exception {
        writeWideRow();
        admin.flush(table.getName());
        Delete odd = new Delete(row);
        IntStream.range(0, COLUMNS / 2).forEach(half -> odd.addColumns(A, column(2 * half + 1)));
        CheckAndMutate guarded = CheckAndMutate.newBuilder(row).ifEquals(A, column(40_001), column(40_001)).build(odd);
        assertTrue(table.checkAndMutate(guarded).isSuccess());
        assertColumns(IntStream.range(0, COLUMNS / 2).map(half -> 2 * half), new Get(row));

        table.delete(new Delete(row));
        assertEquals("", read());
    }

    @Test
    public void aCellOfNineMebibytesSurvives() throws Exception {
        byte[] value = new byte[9 << 20];
        new Random(1).nextBytes(value);
        table.put(put(row, "b:q=small").addColumn(A, Q, value));
        assertTrue("get", Arrays.equals(value, table.get(new Get(row)).getValue(A, Q)));
        admin.flush(table.getName());
        Result scanned = scan(scanOfRow()).get(0);
        assertTrue("scan", Arrays.equals(value, scanned.getValue(A, Q)));
        assertEquals("small", text(scanned.getValue(B, Q)));
    }
}
