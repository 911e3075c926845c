import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.client.Consistency;
import org.apache.hadoop.hbase.client.Durability;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.filter.ColumnPrefixFilter;
import org.apache.hadoop.hbase.util.Bytes;
import org.junit.Test;

/** Single puts and gets. */
public class PutGetTest extends ClientTest {
    @Test
    public void cellsComeBackSortedByFamilyAndQualifier() throws Exception {
        write("v:q=5 b:z=4 a:r=2 b:q=3 a:q=1");
        Result result = table.get(new Get(row));
        assertArrayEquals(row, result.getRow());
        assertEquals("a:q=1 a:r=2 b:q=3 b:z=4 v:q=5", values(result));
    }

    @Test
    public void aMissingRowIsEmptyEvenBetweenNeighbours() throws Exception {
        table.put(put(Bytes.add(row, bytes("\\x00")), "a:q=after"));
        table.put(put(Bytes.head(row, row.length - 1), "a:q=before"));
        assertTrue(table.get(new Get(row)).isEmpty());
    }

    @Test
    public void aPutReplacesOnlyItsOwnColumns() throws Exception {
        write("a:q=1 a:r=2 b:q=3");
        write("a:r=new a:s=added");
        assertEquals("a:q=1 a:r=new a:s=added b:q=3", read());
    }

    @Test
    public void aGetSelectsFamiliesAndColumns() throws Exception {
        write("a:q=1 a:qq=2 a:r=3 b:q=4 b:r=5 v:q=6");
        assertEquals("b:q=4 b:r=5", values(table.get(new Get(row).addFamily(B))));
        assertEquals("a:q=1 b:q=4 b:r=5", values(table.get(new Get(row).addColumn(A, Q).addFamily(B))));
        assertEquals("a:r=3", values(table.get(new Get(row).addColumn(A, MISSING).addColumn(A, R))));
        assertEquals("", values(table.get(new Get(row).addColumn(A, MISSING))));
    }

    @Test
    public void existsHonoursColumnsTimeRangesAndFilters() throws Exception {
        assertFalse(table.exists(new Get(row)));
        write("a:q@10=1");
        assertTrue(table.exists(new Get(row)));
        assertTrue(table.exists(new Get(row).addColumn(A, Q)));
        assertFalse(table.exists(new Get(row).addColumn(A, R)));
        assertFalse(table.exists(new Get(row).addFamily(B)));
        assertFalse(table.exists(new Get(row).setTimeRange(0, 10)));
        assertFalse(table.exists(new Get(row).setFilter(new ColumnPrefixFilter(R))));
    }

    @Test
    public void qualifiersAndValuesMayBeEmpty() throws Exception {
        write("a:=bare a:q= b:=");
        assertEquals("a:=bare a:q= b:=", read());
        assertEquals("a:=bare", values(table.get(new Get(row).addColumn(A, EMPTY))));
        assertTrue(table.exists(new Get(row).addColumn(B, EMPTY)));
    }

    @Test
    public void qualifiersSortAsUnsignedBytes() throws Exception {
        write("a:\\xFF\\xFF=8 a:\\xFF=7 a:\\x80=6 a:\\x7F=5 a:\\x01=4 a:\\x00\\xFF=3 a:\\x00\\x00=2 a:\\x00=1");
        assertEquals(
                "a:\\x00=1 a:\\x00\\x00=2 a:\\x00\\xFF=3 a:\\x01=4 a:\\x7F=5 a:\\x80=6 a:\\xFF=7 a:\\xFF\\xFF=8",
                read());
    }

    @Test
    public void everyByteValueSurvivesInKeyQualifierAndValue() throws Exception {
        byte[] all = new byte[256];
        for (int i = 0; i < all.length; i++) {
            all[i] = (byte) i;
        }
        byte[] key = Bytes.add(all, row);
        table.put(new Put(key).addColumn(A, all, all));
        Result result = table.get(new Get(key));
        assertArrayEquals(key, result.getRow());
        assertArrayEquals(all, result.getValue(A, all));
    }

    @Test
    public void keysAndQualifiersMayBeLong() throws Exception {
        byte[] key = Bytes.padTail(row, 30_000);
        byte[] qualifier = Bytes.padTail(Q, 70_000);
        table.put(new Put(key).addColumn(A, qualifier, R));
        assertArrayEquals(R, table.get(new Get(key).addColumn(A, qualifier)).getValue(A, qualifier));
    }

    @Test
    public void theServerStampsAllCellsOfAPutWithItsClock() throws Exception {
        write("a:q=1 b:q=2");
        Cell[] cells = table.get(new Get(row)).rawCells();
        assertEquals(cells[0].getTimestamp(), cells[1].getTimestamp());
        assertEquals("epoch milliseconds", System.currentTimeMillis(), cells[0].getTimestamp(), 3_600_000);
    }

    @Test
    public void aPutsTimestampAppliesToCellsWithoutTheirOwn() throws Exception {
        table.put(new Put(row, 7).addColumn(A, Q, bytes("1")).addColumn(A, R, 9, bytes("2")));
        assertEquals("a:q@7=1 a:r@9=2", history());
    }

    @Test
    public void everyDurabilityAndUnknownAttributesAreAccepted() throws Exception {
        for (Durability durability : Durability.values()) {
            table.put(put(row, "a:q=" + durability).setDurability(durability).setAttribute("trace", R));
            assertEquals("a:q=" + durability, read());
        }
    }

    @Test
    public void readHintsDoNotChangeTheAnswer() throws Exception {
        write("a:q=1");
        Result result = table.get(new Get(row).setConsistency(Consistency.TIMELINE).setCacheBlocks(false));
        assertEquals("a:q=1", values(result));
        assertFalse(result.isStale());
    }

    @Test
    public void storeLimitAndOffsetCountCellsInEachFamily() throws Exception {
        write("a:1=x a:2=x a:3=x b:1=x v:1@2=new v:1@1=old v:2@1=x");
        assertEquals("a:1=x b:1=x v:1=new", values(table.get(new Get(row).setMaxResultsPerColumnFamily(1))));
        assertEquals("a:2=x a:3=x v:2=x", values(table.get(new Get(row).setRowOffsetPerColumnFamily(1))));
        Get both = new Get(row).readAllVersions().setRowOffsetPerColumnFamily(1).setMaxResultsPerColumnFamily(1);
        assertEquals("a:2=x v:1=old", values(table.get(both)));
    }
}
