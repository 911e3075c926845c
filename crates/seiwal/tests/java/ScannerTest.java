import static org.apache.hadoop.hbase.CompareOperator.EQUAL;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import java.util.List;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.filter.Filter;
import org.apache.hadoop.hbase.filter.SingleColumnValueFilter;
import org.junit.Test;

/** How a scanner delivers its rows: in pieces, with cursors and metrics, and from one snapshot. */
public class ScannerTest extends ClientTest {
    private static final String CELLS = "a:1=x a:2=x a:3=x b:4=x b:5=x";
    private static final Fixture FIXTURE = new Fixture(
            "n", words("c d e x").map(key -> put(key, CELLS)).toList(), Tables.family("a"), Tables.family("b"));

    @Override
    Fixture fixture() {
        return FIXTURE;
    }

    private static String sizes(List<Result> results) {
        return rows(results, result -> "" + result.size());
    }

    @Test
    public void aBatchCutsRowsIntoPiecesAcrossFamilies() throws Exception {
        Scan scan = new Scan().withStartRow(bytes("e")).setBatch(2);
        assertEquals(
                "e[a:1=x a:2=x] e[a:3=x b:4=x] e[b:5=x] x[a:1=x a:2=x] x[a:3=x b:4=x] x[b:5=x]",
                rows(scan(scan), Notation::values));
    }

    /** HBase and its clients miscount a limit when a row's batches span replies, so that case is left out. */
    @Test
    public void aBatchCombinesWithOtherSettings() throws Exception {
        assertEquals("c[3] c[2] d[3] d[2]", sizes(scan(new Scan().setBatch(3).setLimit(2))));
        assertEquals("e[3] e[2] x[3] x[2]", sizes(scan(new Scan().setBatch(3).withStartRow(bytes("e")).setCaching(1))));
        assertEquals("x[3] x[2] e[3] e[2]", sizes(scan(new Scan().setBatch(3).setLimit(2).setReversed(true))));
        assertEquals(
                "c[3] c[2] d[3] d[2] e[3] e[2] x[3] x[2]", sizes(scan(new Scan().setBatch(3).setMaxResultSize(1))));
    }

    @Test
    public void aBatchAsWideAsTheRowLeavesNoEmptyPiece() throws Exception {
        assertEquals("c[5] d[5] e[5] x[5]", sizes(scan(new Scan().setBatch(5).setCaching(1))));
        assertEquals("c[5] d[5]", sizes(scan(new Scan().setBatch(5).setLimit(2))));
    }

    @Test
    public void partialResultsArriveAsTheServerCutThem() throws Exception {
        List<Result> pieces = scan(new Scan().setAllowPartialResults(true).setMaxResultSize(1).setLimit(2));
        assertEquals("c[1] ".repeat(5) + "d[1] ".repeat(4) + "d[1]", sizes(pieces));
        assertTrue(pieces.subList(0, 4).stream().allMatch(Result::mayHaveMoreCellsInRow));
        assertEquals(CELLS + " " + CELLS, join(pieces, Notation::values));
    }

    @Test
    public void aFilterOfWholeRowsForbidsCuts() throws Exception {
        Filter filter = new SingleColumnValueFilter(B, bytes("5"), EQUAL, bytes("x"));
        Scan scan = new Scan().setAllowPartialResults(true).setMaxResultSize(1).setFilter(filter);
        assertEquals("c[5] d[5] e[5] x[5]", sizes(scan(scan)));
    }

    /** A server may send a cursor whenever it has no whole row to show. */
    @Test
    public void cursorsNeverDisplaceRowsOrRunBackwards() throws Exception {
        List<Result> results = scan(new Scan().setNeedCursorResult(true).setMaxResultSize(1));
        assertEquals("c[5] d[5] e[5] x[5]", sizes(results.stream().filter(result -> !result.isCursor()).toList()));
        List<String> positions = results.stream()
                .map(result -> text(result.isCursor() ? result.getCursor().getRow() : result.getRow()))
                .toList();
        assertEquals(positions.stream().sorted().toList(), positions);
    }

    @Test
    public void aScanMayAskForMetrics() throws Exception {
        try (ResultScanner scanner = table.getScanner(new Scan().setScanMetricsEnabled(true))) {
            assertEquals("c d e x", rowKeys(Tables.drain(scanner)));
            assertEquals(2, scanner.getScanMetrics().countOfRegions.get());
        }
    }

    /** The asynchronous scanner declines, because it renews its lease by itself. */
    @Test
    public void renewingTheLeaseKeepsThePosition() throws Exception {
        try (ResultScanner scanner = table.getScanner(new Scan().setCaching(1))) {
            assertEquals("c", text(scanner.next().getRow()));
            assertEquals(client == Client.SYNC, scanner.renewLease());
            assertEquals(client == Client.SYNC, scanner.renewLease());
            assertEquals("d e x", rowKeys(Tables.drain(scanner)));
        }
    }

    @Test
    public void scannersAreIndependentAndMayCloseEarly() throws Exception {
        try (ResultScanner kept = table.getScanner(new Scan().setCaching(1))) {
            assertEquals("c", text(kept.next().getRow()));
            try (ResultScanner closed = table.getScanner(new Scan().setMaxResultSize(1))) {
                assertEquals("c", text(closed.next().getRow()));
            }
            assertEquals("d e x", rowKeys(Tables.drain(kept)));
        }
    }

    /** The small result size keeps the asynchronous scanner from reading far ahead. */
    @Test
    public void anOpenScannerSeesNoLaterWrites() throws Exception {
        TableName name = useNewTable("");
        table.put(words("1 2 3 4 5 6 7 9").map(key -> put(key, "a:q=old")).toList());
        try (ResultScanner scanner = table.getScanner(new Scan().setCaching(1).setMaxResultSize(1))) {
            assertEquals("1", text(scanner.next().getRow()));
            batch(new Delete(bytes("6")), put("7", "a:q=new b:q=new"), put("8", "a:q=new"));
            admin.flush(name);
            assertEquals(
                    join(words("2 3 4 5 6 7 9").toList(), key -> key + "[a:q=old]"),
                    rows(Tables.drain(scanner), Notation::values));
        }
        assertEquals("1 2 3 4 5 7 8 9", rowKeys(scan(new Scan())));
    }
}
