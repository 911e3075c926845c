import static org.junit.Assert.assertEquals;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.apache.hadoop.hbase.client.Scan;
import org.junit.Test;

/** Which rows a scan returns, in both directions and across regions. */
public class ScanTest extends ClientTest {
    private static final String ROWS =
            "\\x00 \\x00\\x00 \\x00\\xFF c c\\x00 c\\xFF d e k l \\x80 \\xFF \\xFF\\x00 \\xFF\\xFF";

    /** The regions that start at {@code f}, {@code g} and {@code m} are empty. Rows sit on the keys d, k and 0x80. */
    private static final Fixture FIXTURE = new Fixture(
            "d f g k m \\x80",
            words(ROWS).map(key -> put(key, key.equals("e") ? "a:q=1 a:r=2 b:q=3" : "a:q=1 a:r=2")).toList(),
            Tables.family("a"),
            Tables.family("b"));

    @Override
    Fixture fixture() {
        return FIXTURE;
    }

    private static String backwards(String spaced) {
        List<String> keys = new ArrayList<>(words(spaced).toList());
        Collections.reverse(keys);
        return String.join(" ", keys);
    }

    /** Scans the range both ways. An empty bound is open. */
    private void assertRange(String expected, String low, boolean withLow, String high, boolean withHigh)
            throws IOException {
        Scan up = new Scan().withStartRow(bytes(low), withLow).withStopRow(bytes(high), withHigh);
        assertEquals("forward", expected, rowKeys(scan(up)));
        Scan down = new Scan().setReversed(true).withStartRow(bytes(high), withHigh).withStopRow(bytes(low), withLow);
        assertEquals("reversed", backwards(expected), rowKeys(scan(down)));
    }

    @Test
    public void theWholeTableInUnsignedOrder() throws Exception {
        assertRange(ROWS, "", true, "", true);
    }

    @Test
    public void boundsInsideRegions() throws Exception {
        assertRange("c c\\x00 c\\xFF d e", "c", true, "e", true);
        assertRange("c c\\x00 c\\xFF d", "c", true, "e", false);
        assertRange("c\\x00 c\\xFF d e", "c", false, "e", true);
        assertRange("c\\x00 c\\xFF d", "c", false, "e", false);
    }

    @Test
    public void boundsOnSplitKeys() throws Exception {
        assertRange("d e k", "d", true, "k", true);
        assertRange("d e", "d", true, "k", false);
        assertRange("e k", "d", false, "k", true);
        assertRange("e", "d", false, "k", false);
    }

    @Test
    public void boundsInEmptyRegions() throws Exception {
        assertRange("k l", "ff", true, "n", true);
        assertRange("", "f", true, "j", true);
    }

    @Test
    public void oneOpenBound() throws Exception {
        assertRange("\\x00 \\x00\\x00", "", true, "\\x00\\x00", true);
        assertRange("\\xFF\\x00 \\xFF\\xFF", "\\xFF", false, "", true);
        assertRange("", "\\xFF\\xFF", false, "", true);
    }

    @Test
    public void aRangeOfOneKey() throws Exception {
        assertRange("e", "e", true, "e", true);
        assertRange("k", "k", true, "k", true);
        assertRange("", "ee", true, "ee", true);
        assertRange("", "e", false, "e", false);
    }

    @Test
    public void crossedBoundsGiveNothing() throws Exception {
        assertRange("", "l", true, "c", true);
    }

    @Test
    public void aPrefixAsTheRange() throws Exception {
        assertEquals("c c\\x00 c\\xFF", rowKeys(scan(new Scan().setStartStopRowForPrefixScan(bytes("c")))));
        assertEquals(
                "\\xFF \\xFF\\x00 \\xFF\\xFF", rowKeys(scan(new Scan().setStartStopRowForPrefixScan(bytes("\\xFF")))));
    }

    @Test
    public void aLimitCountsRowsAcrossRegions() throws Exception {
        assertEquals("d e k", rowKeys(scan(new Scan().withStartRow(bytes("d")).setLimit(3))));
        assertEquals("d e", rowKeys(scan(new Scan().withStartRow(bytes("d")).setLimit(2).setCaching(1))));
        assertEquals("l k e", rowKeys(scan(new Scan().setReversed(true).withStartRow(bytes("z")).setLimit(3))));
        assertEquals("\\x00", rowKeys(scan(new Scan().setOneRowLimit())));
        assertEquals(ROWS, rowKeys(scan(new Scan().setLimit(1000))));
    }

    @Test
    public void theSizeOfRepliesDoesNotChangeTheAnswer() throws Exception {
        for (boolean reversed : new boolean[] {false, true}) {
            String expected = rows(scan(new Scan().setReversed(reversed)), Notation::versions);
            for (Scan scan : List.of(
                    new Scan().setCaching(1),
                    new Scan().setCaching(2),
                    new Scan().setMaxResultSize(1),
                    new Scan().setCaching(3).setReadType(Scan.ReadType.STREAM))) {
                assertEquals(expected, rows(scan(scan.setReversed(reversed)), Notation::versions));
            }
        }
    }

    @Test
    public void cellsKeepTheirOrderInAReversedScan() throws Exception {
        Scan scan = new Scan().setReversed(true).withStartRow(bytes("e")).setLimit(2);
        assertEquals("e[a:q=1 a:r=2 b:q=3] d[a:q=1 a:r=2]", rows(scan(scan), Notation::values));
    }

    @Test
    public void rowsWithoutTheSelectedColumnsAreLeftOut() throws Exception {
        assertEquals("e[b:q=3]", rows(scan(new Scan().addFamily(B)), Notation::values));
        assertEquals(
                "e[b:q=3]", rows(scan(new Scan().addColumn(B, Q).setReversed(true).setLimit(1)), Notation::values));
        assertEquals(List.of(), scan(new Scan().addColumn(A, MISSING)));
    }

    @Test
    public void storeLimitAndOffsetStartAgainInEachRow() throws Exception {
        Scan range = new Scan().withStartRow(bytes("d")).withStopRow(bytes("f"));
        assertEquals(
                "d[a:q=1] e[a:q=1 b:q=3]",
                rows(scan(new Scan(range).setMaxResultsPerColumnFamily(1)), Notation::values));
        assertEquals("d[a:r=2] e[a:r=2]", rows(scan(new Scan(range).setRowOffsetPerColumnFamily(1)), Notation::values));
    }

    @Test
    public void anEmptyTableGivesNothing() throws Exception {
        useNewTable("m");
        assertRange("", "", true, "", true);
    }
}
