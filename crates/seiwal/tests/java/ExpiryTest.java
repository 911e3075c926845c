import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.apache.hadoop.hbase.client.CheckAndMutate;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Increment;
import org.apache.hadoop.hbase.client.Put;
import org.junit.Test;

/** Family TTLs, cell TTLs and MIN_VERSIONS. Cells are made old by their timestamps. */
public class ExpiryTest extends ClientTest {
    private static final long HOUR = TimeUnit.HOURS.toMillis(1);
    private static final int TTL_SECONDS = 10 * 3600;
    private static final Fixture FIXTURE = new Fixture(
            "",
            List.of(),
            Tables.family("a"),
            Tables.family("v").setMaxVersions(5).setTimeToLive(TTL_SECONDS),
            Tables.family("m").setMaxVersions(5).setTimeToLive(TTL_SECONDS).setMinVersions(2));

    private final long now = System.currentTimeMillis();

    @Override
    Fixture fixture() {
        return FIXTURE;
    }

    /** A put of one version for each age, whose value is that age. */
    private Put aged(String column, int... hours) {
        return put(row, join(IntStream.of(hours).boxed().toList(), h -> column + "@" + (now - h * HOUR) + "=" + h));
    }

    private String survivors() throws IOException {
        return values(table.get(new Get(row).readAllVersions()));
    }

    @Test
    public void aFamilyTtlHidesOlderCells() throws Exception {
        table.put(List.of(aged("v:q", 1, 9, 11), aged("v:r", 11), aged("a:q", 11)));
        assertEquals("a:q=11 v:q=1 v:q=9", survivors());
    }

    @Test
    public void aRowOfExpiredCellsIsAbsent() throws Exception {
        table.put(aged("v:q", 11));
        assertFalse(table.exists(new Get(row)));
        assertEquals(List.of(), scan(scanOfRow()));
    }

    @Test
    public void minVersionsOutliveTheFamilyTtl() throws Exception {
        table.put(List.of(aged("m:q", 11, 12, 13), aged("m:r", 1, 11, 12), aged("m:s", 1, 2, 3, 11)));
        assertEquals("m:q=11 m:q=12 m:r=1 m:r=11 m:s=1 m:s=2 m:s=3", survivors());
    }

    @Test
    public void aCellTtlCountsFromTheCellsTimestamp() throws Exception {
        table.put(List.of(aged("a:q", 1).setTTL(2 * HOUR), aged("a:r", 3).setTTL(2 * HOUR)));
        assertEquals("a:q=1", survivors());
    }

    @Test
    public void aCellTtlCannotOutlastTheFamilyTtl() throws Exception {
        table.put(aged("v:q", 9, 11).setTTL(100 * HOUR));
        assertEquals("v:q=9", survivors());
    }

    @Test
    public void minVersionsDoNotOutliveACellTtl() throws Exception {
        table.put(aged("m:q", 1, 3).setTTL(2 * HOUR));
        assertEquals("m:q=1", survivors());
    }

    @Test
    public void anExpiredCellIsMissingForConditionsAndCounters() throws Exception {
        table.put(List.of(aged("v:q", 11), aged("a:q", 3).setTTL(HOUR)));
        CheckAndMutate claim = CheckAndMutate.newBuilder(row).ifNotExists(V, Q).build(put(row, "v:q=new"));
        assertTrue(table.checkAndMutate(claim).isSuccess());
        assertEquals(5, table.incrementColumnValue(row, A, Q, 5));
    }

    /** The time limit fails this test if the cells stay. */
    @Test
    public void cellsExpireWhileNothingIsWritten() throws Exception {
        write("a:s=stays");
        table.put(put(row, "a:q=brief").setTTL(200));
        table.increment(new Increment(row).addColumn(A, R, 1).setTTL(200));
        while (table.get(new Get(row)).size() > 1) {
            Thread.sleep(50);
        }
        assertEquals("a:s=stays", read());
    }
}
