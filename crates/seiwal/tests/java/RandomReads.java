import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.filter.Filter;
import org.apache.hadoop.hbase.filter.PrefixFilter;
import org.apache.hadoop.hbase.filter.WhileMatchFilter;
import org.apache.hadoop.hbase.io.TimeRange;
import org.apache.hadoop.hbase.util.Bytes;

/** Random gets and scans for {@link Differential}. */
final class RandomReads extends Notation {
    private final Dice dice;
    private final RandomFilters filters;

    RandomReads(Dice dice) {
        this.dice = dice;
        filters = new RandomFilters(dice);
    }

    Described<Operation> next() throws IOException {
        Get get = new Get(bytes(dice.key()));
        List<String> options = new ArrayList<>();
        if (dice.oneIn(20)) {
            return rawScan();
        }
        chooseFilter(get, options);
        chooseCells(get, options);
        if (dice.oneIn(2)) {
            return scan(new Scan(get), options);
        }
        options.add(0, text(get.getRow()));
        return dice.oneIn(6)
                ? Described.of(table -> "exists=" + table.exists(get), "exists", options.toArray())
                : Described.of(table -> versions(table.get(get)), "get", options.toArray());
    }

    /** What a raw scan finds in other families depends on HBase's flushes. */
    private Described<Operation> rawScan() throws IOException {
        TimeRange range = dice.timeRange();
        Scan scan = new Scan().setRaw(true).addFamily(bytes(Dice.KEEPS_DELETED)).setTimeRange(range.getMin(), range.getMax());
        scan.readVersions(dice.pick(List.of(1, 2, Integer.MAX_VALUE)));
        return scan(scan, new ArrayList<>(List.of("raw", "time=" + Dice.span(range), "versions=" + scan.getMaxVersions())));
    }

    /** Sets the options that gets and scans share, and notes each. */
    private void chooseCells(Get get, List<String> options) throws IOException {
        for (String family : dice.oneIn(3) ? dice.some(3, dice::family) : List.<String>of()) {
            if (dice.oneIn(2)) {
                get.addFamily(bytes(family));
                options.add("family=" + family);
                continue;
            }
            for (String qualifier : dice.some(4, dice::qualifier)) {
                get.addColumn(bytes(family), bytes(qualifier));
                options.add("column=" + family + ":" + qualifier);
            }
        }
        if (dice.oneIn(100)) {
            get.addFamily(bytes("missing"));
            options.add("family=missing");
        }
        if (dice.oneIn(2)) {
            get.readVersions(dice.pick(List.of(2, 3, Integer.MAX_VALUE)));
            options.add("versions=" + get.getMaxVersions());
        }
        if (dice.oneIn(4)) {
            TimeRange range = dice.timeRange();
            get.setTimeRange(range.getMin(), range.getMax());
            options.add("time=" + Dice.span(range));
        }
        if (dice.oneIn(10)) {
            String family = dice.family();
            TimeRange range = dice.timeRange();
            get.setColumnFamilyTimeRange(bytes(family), range.getMin(), range.getMax());
            options.add("time of " + family + "=" + Dice.span(range));
        }
        // HBase hides the cells past a family's limit from the filter too.
        if (dice.oneIn(4) && get.getFilter() == null) {
            get.setMaxResultsPerColumnFamily(1 + dice.below(3)).setRowOffsetPerColumnFamily(dice.below(3));
            options.add("storeLimit=" + get.getMaxResultsPerColumnFamily());
            options.add("storeOffset=" + get.getRowOffsetPerColumnFamily());
        }
    }

    private void chooseFilter(Get get, List<String> options) {
        if (!dice.oneIn(3)) {
            Described<Filter> filter = filters.filter(2);
            // Loading on demand changes the order in which HBase's filters meet cells, and fails in reverse.
            get.setFilter(filter.value()).setLoadColumnFamiliesOnDemand(false);
            options.add("filter=" + filter);
        }
    }

    private Described<Operation> scan(Scan scan, List<String> options) {
        chooseRange(scan, options);
        // With named columns, HBase may show filters a made-up row where the scan or a region starts.
        if (RandomFilters.has(scan.getFilter(), part -> part instanceof PrefixFilter || part instanceof WhileMatchFilter)) {
            List.copyOf(scan.getFamilyMap().keySet()).forEach(scan::addFamily);
            options.add("whole families");
        }
        if (dice.oneIn(4)) {
            scan.setLimit(1 + dice.below(5));
            options.add("limit=" + scan.getLimit());
        } else if (dice.oneIn(3) && !(scan.hasFilter() && scan.getFilter().hasFilterRow())) {
            // HBase miscounts a limit over batches, and its client refuses batches under a filter of whole rows.
            scan.setBatch(1 + dice.below(6));
            options.add("batch=" + scan.getBatch());
        }
        if (dice.oneIn(3)) {
            scan.setCaching(1 + dice.below(3));
            options.add("caching=" + scan.getCaching());
        }
        // Whether a WhileMatchFilter ends the later regions too depends on where pages end, and sizes are counted otherwise.
        if (dice.oneIn(8) && !RandomFilters.has(scan.getFilter(), WhileMatchFilter.class::isInstance)) {
            scan.setMaxResultSize(dice.pick(List.of(1, 500, 2000)));
            options.add("maxResultSize=" + scan.getMaxResultSize());
        }
        // A scanner changes the scan that it is given.
        return Described.of(
                table -> rows(Tables.scan(table, new Scan(scan)), Notation::versions), "scan", options.toArray());
    }

    private void chooseRange(Scan scan, List<String> options) {
        // From an open start, the row that HBase makes up is empty.
        String lowest = scan.hasFilter() && scan.hasFamilies() ? "\\x00" : "";
        byte[] low = bytes(dice.oneIn(3) ? lowest : dice.key());
        byte[] high = bytes(dice.oneIn(3) ? "" : dice.key());
        boolean crossed = high.length > 0 && Bytes.compareTo(low, high) > 0;
        scan.setReversed(dice.oneIn(3) && !RandomFilters.seeks(scan.getFilter()));
        boolean swap = scan.isReversed() != crossed;
        byte[] start = swap ? high : low;
        byte[] stop = swap ? low : high;
        scan.withStartRow(start, start.length == 0 || !dice.oneIn(3))
                .withStopRow(stop, stop.length > 0 && dice.oneIn(3));
        options.add(0, (scan.isReversed() ? "reversed " : "")
                + (scan.includeStartRow() ? "['" : "('") + text(start) + "' to '"
                + text(stop) + (scan.includeStopRow() ? "']" : "')"));
    }
}
