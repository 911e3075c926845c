import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.filter.Filter;
import org.apache.hadoop.hbase.filter.FilterList;
import org.apache.hadoop.hbase.filter.FuzzyRowFilter;
import org.apache.hadoop.hbase.filter.KeyOnlyFilter;
import org.apache.hadoop.hbase.filter.MultiRowRangeFilter;
import org.apache.hadoop.hbase.filter.MultiRowRangeFilter.RowRange;
import org.apache.hadoop.hbase.filter.RandomRowFilter;
import org.apache.hadoop.hbase.util.Pair;
import org.junit.Test;

/** Filters that seek from row to row. */
public class KeyFilterTest extends FilterTest {
    /** In a pattern, {@code ?} stands for any byte. */
    static Filter fuzzy(String patterns) {
        return new FuzzyRowFilter(Stream.of(keys(patterns)).map(key -> {
            byte[] mask = new byte[key.length];
            IntStream.range(0, key.length).forEach(at -> mask[at] = (byte) (key[at] == '?' ? 1 : 0));
            return new Pair<>(key, mask);
        }).toList());
    }

    static Filter ranges(RowRange... ranges) {
        return new MultiRowRangeFilter(new ArrayList<>(List.of(ranges)));
    }

    @Test
    public void byPattern() throws Exception {
        assertEquals("a1 b1 c1", rowKeys(scan(new Scan().withStopRow(bytes("w")).setFilter(fuzzy("?1")))));
        assertRows("a2 c1 c2", fuzzy("a2 c?"));
        assertCells("a:name=Joanna", "b1", fuzzy("?1"));
        assertCells("", "b1", fuzzy("?2"));
    }

    @Test
    public void byRanges() throws Exception {
        Filter two = ranges(new RowRange("c1", false, "", false), new RowRange("a2", true, "b1", false));
        assertRows("a2 c2 w", two);
        assertRows("a1 a2 w", new MultiRowRangeFilter(keys("w a")));
        assertScan("b1[a:name=Joanna]", new FilterList(ranges(new RowRange("b", true, "c1", true)), columnPrefix("na")));
    }

    @Test
    public void rowsBetweenRangesAreNotRead() throws Exception {
        useNewTable("");
        table.put(IntStream.range(1000, 3000).mapToObj(number -> put("r" + number, "a:q=1")).toList());
        Filter sparse = ranges(new RowRange("r1500", true, "r1502", false), new RowRange("r2500", true, "r2500", true));
        for (Filter filter : List.of(sparse, new FilterList(fuzzy("r?500 r1501"), new KeyOnlyFilter()))) {
            try (ResultScanner scanner = table.getScanner(new Scan().setFilter(filter).setScanMetricsEnabled(true))) {
                assertEquals("r1500 r1501 r2500", rowKeys(Tables.drain(scanner)));
                long read = scanner.getScanMetrics().countOfRowsScanned.get();
                assertTrue(read + " rows were read", read >= 3 && read < 12);
            }
        }
    }

    @Test
    public void atRandom() throws Exception {
        useNewTable("");
        table.put(IntStream.range(0, 1000).mapToObj(number -> put("r" + number, "a:q=1")).toList());
        assertEquals(0, scan(new Scan().setFilter(new RandomRowFilter(0))).size());
        assertEquals(1000, scan(new Scan().setFilter(new RandomRowFilter(1))).size());
        // Ten standard deviations.
        assertEquals(300, scan(new Scan().setFilter(new RandomRowFilter(0.3f))).size(), 150);
    }
}
