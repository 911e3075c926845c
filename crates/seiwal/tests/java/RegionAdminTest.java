import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import org.apache.hadoop.hbase.RegionMetrics;
import org.apache.hadoop.hbase.ServerName;
import org.apache.hadoop.hbase.Size;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.RegionInfo;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.util.Bytes;
import org.junit.Test;

/** Merges, their switch, and the load of regions. */
public class RegionAdminTest extends ClientTest {
    private static final String ROWS = "a c e g i";

    private TableName loadedTable(String splits) throws IOException {
        TableName name = useNewTable(splits);
        table.put(words(ROWS).map(key -> put(key, "a:q=" + key + " a:r=1")).toList());
        return name;
    }

    private List<RegionInfo> regions(TableName name) throws IOException {
        return admin.getRegions(name).stream().sorted(RegionInfo.COMPARATOR).toList();
    }

    private String starts(TableName name) throws IOException {
        return join(regions(name), region -> "'" + text(region.getStartKey()) + "'");
    }

    private void merge(List<RegionInfo> regions) throws Exception {
        byte[][] names = regions.stream().map(RegionInfo::getEncodedNameAsBytes).toArray(byte[][]::new);
        Blocking.await(client == Client.SYNC
                ? admin.mergeRegionsAsync(names, false)
                : Cluster.async().getAdmin().mergeRegions(List.of(names), false));
    }

    /** With several nodes, the merged region spans their shards. */
    @Test
    public void aMergedRegionServesAllItsRows() throws Exception {
        TableName name = loadedTable("b d f h");
        merge(regions(name).subList(0, 4));
        assertEquals("'' 'h'", starts(name));

        table.put(List.of(put("a", "a:q=A"), put("g", "a:q=G")));
        table.put(put("e", "a:q=E"));
        assertEquals(1, table.incrementColumnValue(bytes("c"), B, Q, 1));
        table.delete(new Delete(bytes("c")));
        assertEquals("a:q=G a:r=1", read(bytes("g")));
        assertEquals("a[a:q=A] e[a:q=E] g[a:q=G] i[a:q=i]", rows(scan(new Scan().addColumn(A, Q)), Notation::values));
        assertEquals("a a e e g g i i", rowKeys(scan(new Scan().setBatch(1).setCaching(1))));
        assertEquals("i g e a", rowKeys(scan(new Scan().setReversed(true).setCaching(2))));
        assertEquals("e g", rowKeys(scan(new Scan().withStartRow(bytes("b")).setLimit(2))));
        assertEquals("e", rowKeys(scan(new Scan().withStartRow(bytes("f")).withStopRow(bytes("a")).setReversed(true))));
    }

    @Test
    public void onlyNeighboursMergeAndOnlyWhileThatIsOn() throws Exception {
        TableName name = loadedTable("b d");
        List<RegionInfo> regions = regions(name);
        assertThrows(IOException.class, () -> merge(List.of(regions.get(0), regions.get(2))));
        assertTrue(admin.mergeSwitch(false, true));
        try {
            assertFalse(admin.isMergeEnabled());
            assertTrue(admin.isSplitEnabled());
            assertThrows(IOException.class, () -> merge(regions.subList(0, 2)));
        } finally {
            assertFalse(admin.mergeSwitch(true, true));
        }
        assertEquals("'' 'b' 'd'", starts(name));
    }

    @Test
    public void eachRegionReportsItsSizeAndRequests() throws Exception {
        TableName name = loadedTable("d");
        byte[] noise = new byte[3 << 19];
        new Random(1).nextBytes(noise);
        table.put(List.of(new Put(bytes("b")).addColumn(A, Q, noise), put("z", "a:q=1")));
        admin.flush(name);
        read(bytes("a"));
        List<RegionMetrics> loads = new ArrayList<>();
        for (ServerName server : admin.getRegionServers()) {
            loads.addAll(admin.getRegionMetrics(server, name));
        }
        loads.sort((one, other) -> Bytes.compareTo(one.getRegionName(), other.getRegionName()));
        assertEquals("2 2", join(loads, load -> "" + load.getStoreCount()));
        assertEquals("3 4", join(loads, load -> "" + load.getWriteRequestCount()));
        assertEquals("1 0", join(loads, load -> "" + load.getReadRequestCount()));
        assertEquals(1.5, loads.get(0).getStoreFileSize().get(Size.Unit.MEGABYTE), 0.5);
        assertEquals(2, admin.getClusterMetrics().getTableRegionStatesCount().get(name).getOpenRegions());
    }
}
