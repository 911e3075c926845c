import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;

import java.util.List;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.client.Append;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Increment;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.util.Bytes;
import org.junit.Test;

/** Increments and appends. */
public class CounterTest extends ClientTest {
    @Test
    public void aCounterStartsAtZeroAndMovesBothWays() throws Exception {
        assertEquals(5, table.incrementColumnValue(row, A, Q, 5));
        assertEquals(-2, table.incrementColumnValue(row, A, Q, -7));
        assertEquals(-2, counter(row));
    }

    @Test
    public void addingZeroCreatesTheCounter() throws Exception {
        assertEquals(0, table.incrementColumnValue(row, A, Q, 0));
        assertEquals(0, counter(row));
    }

    @Test
    public void aCounterContinuesFromAPutAndWraps() throws Exception {
        table.put(new Put(row).addColumn(A, Q, Bytes.toBytes(Long.MAX_VALUE)));
        assertEquals(Long.MIN_VALUE, table.incrementColumnValue(row, A, Q, 1));
    }

    @Test
    public void aDeletedCounterStartsAgain() throws Exception {
        table.put(new Put(row).addColumn(A, Q, 5, Bytes.toBytes(40L)));
        table.delete(new Delete(row, 6));
        assertEquals(1, table.incrementColumnValue(row, A, Q, 1));
        assertEquals(1, counter(row));
    }

    @Test
    public void anIncrementReturnsJustItsOwnColumns() throws Exception {
        write("a:other=x");
        table.incrementColumnValue(row, B, Q, 10);
        Result result = table.increment(new Increment(row).addColumn(B, Q, 1).addColumn(A, R, 2).addColumn(A, Q, 3));
        assertEquals(
                List.of(3L, 2L, 11L), cells(result).stream().map(CellUtil::cloneValue).map(Bytes::toLong).toList());
        assertEquals(versions(table.get(new Get(row).addColumn(A, Q).addColumn(A, R).addFamily(B))), versions(result));
    }

    @Test
    public void anAppendCreatesThenExtends() throws Exception {
        assertEquals("a:q=x", values(table.append(new Append(row).addColumn(A, Q, bytes("x")))));
        Append two = new Append(row).addColumn(B, R, bytes("new")).addColumn(A, Q, bytes("\\x00y"));
        assertEquals("a:q=x\\x00y b:r=new", values(table.append(two)));
        assertEquals("a:q=x\\x00y", values(table.append(new Append(row).addColumn(A, Q, EMPTY))));
        assertEquals("a:q=x\\x00y b:r=new", read());
    }

    @Test
    public void resultsCanBeSwitchedOff() throws Exception {
        assertEquals(
                "", valuesOrNothing(table.increment(new Increment(row).addColumn(A, Q, 4).setReturnResults(false))));
        assertEquals("", valuesOrNothing(table.append(new Append(row).addColumn(B, Q, R).setReturnResults(false))));
        assertEquals(4, counter(row));
        assertArrayEquals(R, table.get(new Get(row)).getValue(B, Q));
    }

    private static String valuesOrNothing(Result result) {
        return result == null ? "" : values(result);
    }

    @Test
    public void eachChangeIsANewVersion() throws Exception {
        for (String piece : List.of("x", "y", "z")) {
            table.append(new Append(row).addColumn(V, Q, bytes(piece)));
        }
        assertEquals("v:q=xyz v:q=xy v:q=x", values(table.get(new Get(row).readAllVersions())));
    }

    @Test
    public void aChangeLandsJustAboveAFutureTimestamp() throws Exception {
        long future = System.currentTimeMillis() + TimeUnit.DAYS.toMillis(1);
        write("a:q@" + future + "=x");
        table.append(new Append(row).addColumn(A, Q, bytes("y")));
        assertEquals("a:q@" + (future + 1) + "=xy", history());
    }

    @Test
    public void aNewCellTakesTheGivenTimestamp() throws Exception {
        table.append(new Append(row).setTimestamp(7).addColumn(A, Q, bytes("x")));
        assertEquals("a:q@7=x", history());
    }

    @Test
    public void aTimeRangeChoosesTheVersionToBuildOn() throws Exception {
        table.put(new Put(row).addColumn(V, Q, 10, Bytes.toBytes(100L)).addColumn(V, Q, 20, Bytes.toBytes(200L)));
        Result sum = table.increment(new Increment(row).addColumn(V, Q, 1).setTimeRange(0, 15));
        assertEquals(101, Bytes.toLong(sum.getValue(V, Q)));
        write("v:r@20=outside");
        assertEquals("v:r=x", values(table.append(new Append(row).addColumn(V, R, bytes("x")).setTimeRange(0, 15))));
    }
}
