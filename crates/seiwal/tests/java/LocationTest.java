import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNotNull;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.util.List;
import org.apache.hadoop.hbase.ClusterMetrics;
import org.apache.hadoop.hbase.HConstants;
import org.apache.hadoop.hbase.HRegionLocation;
import org.apache.hadoop.hbase.ServerName;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.RegionInfo;
import org.apache.hadoop.hbase.client.RegionLocator;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.util.Bytes;
import org.junit.Test;

/** Region locators, hbase:meta and cluster metrics. */
public class LocationTest extends ClientTest {
    private static final String REGIONS = "[,\\x00) [\\x00,a,b) [a,b,m) [m,\\xFF) [\\xFF,)";

    /** A comma in a split key tests the order of hbase:meta, whose row keys are joined by commas. */
    private static final Fixture FIXTURE = new Fixture("\\x00 a,b m \\xFF", List.of(), Tables.family("a"));

    @Override
    Fixture fixture() {
        return FIXTURE;
    }

    private static String range(RegionInfo region) {
        return "[" + text(region.getStartKey()) + "," + text(region.getEndKey()) + ")";
    }

    private static RegionInfo regionIn(Result metaRow) {
        return RegionInfo.parseFromOrNull(metaRow.getValue(HConstants.CATALOG_FAMILY, HConstants.REGIONINFO_QUALIFIER));
    }

    private String locate(String key) throws IOException {
        return range(table.getRegionLocator().getRegionLocation(bytes(key), true).getRegion());
    }

    private List<Result> scanMeta(Scan scan) throws IOException {
        return Tables.scan(client.table(TableName.META_TABLE_NAME), scan.addFamily(HConstants.CATALOG_FAMILY));
    }

    @Test
    public void aLocatorListsEveryRegion() throws Exception {
        RegionLocator locator = table.getRegionLocator();
        assertEquals(REGIONS, join(locator.getAllRegionLocations(), location -> range(location.getRegion())));
        assertEquals(" \\x00 a,b m \\xFF", join(List.of(locator.getStartKeys()), Notation::text));
        assertEquals("\\x00 a,b m \\xFF ", join(List.of(locator.getEndKeys()), Notation::text));
    }

    @Test
    public void aLocatorFindsTheRegionOfAKey() throws Exception {
        assertEquals("[,\\x00)", locate(""));
        assertEquals("[\\x00,a,b)", locate("\\x00"));
        assertEquals("[\\x00,a,b)", locate("a"));
        assertEquals("[\\x00,a,b)", locate("a,"));
        assertEquals("[a,b,m)", locate("a,b"));
        assertEquals("[a,b,m)", locate("a,b\\x00"));
        assertEquals("[a,b,m)", locate("l\\xFF"));
        assertEquals("[m,\\xFF)", locate("m"));
        assertEquals("[\\xFF,)", locate("\\xFF\\xFF"));
    }

    @Test
    public void theAdminListsTheRegionsOfATable() throws Exception {
        List<RegionInfo> regions = admin.getRegions(table.getName());
        assertEquals(REGIONS, join(regions, LocationTest::range));
        assertTrue(regions.stream().allMatch(region -> region.getTable().equals(table.getName())));
    }

    @Test
    public void aRegionsServerIsLiveAndListsIt() throws Exception {
        HRegionLocation location = table.getRegionLocator().getRegionLocation(row);
        assertTrue(admin.getRegionServers().contains(location.getServerName()));
        assertTrue(admin.getRegions(location.getServerName()).contains(location.getRegion()));
    }

    @Test
    public void metaItselfCanBeLocated() throws Exception {
        List<HRegionLocation> locations =
                client.table(TableName.META_TABLE_NAME).getRegionLocator().getAllRegionLocations();
        assertEquals("[,)", join(locations, location -> range(location.getRegion())));
        assertTrue(locations.get(0).getRegion().isMetaRegion());
        assertTrue(admin.tableExists(TableName.META_TABLE_NAME));
    }

    @Test
    public void metaHasARowForEachRegionWithItsAddress() throws Exception {
        byte[] nextTable = Bytes.toBytes(table.getName() + " ,,");
        List<Result> rows =
                scanMeta(new Scan().withStartRow(bytes(table.getName() + ",,")).withStopRow(nextTable).setCaching(2));
        assertEquals(REGIONS, join(rows, metaRow -> range(regionIn(metaRow))));
        for (Result metaRow : rows) {
            RegionInfo region = regionIn(metaRow);
            ServerName server = table.getRegionLocator().getRegionLocation(region.getStartKey()).getServerName();
            assertArrayEquals(region.getRegionName(), metaRow.getRow());
            assertEquals(
                    server.getAddress().toString(),
                    text(metaRow.getValue(HConstants.CATALOG_FAMILY, HConstants.SERVER_QUALIFIER)));
        }
    }

    @Test
    public void metaIsScannedBackwardsFromAKey() throws Exception {
        Scan scan = new Scan().setReversed(true).withStartRow(bytes(table.getName() + ",n,99999999999999")).setLimit(2);
        assertEquals("[m,\\xFF) [a,b,m)", join(scanMeta(scan), metaRow -> range(regionIn(metaRow))));
    }

    @Test
    public void aMetaRowIsFetchedByRegionName() throws Exception {
        RegionInfo region = table.getRegionLocator().getRegionLocation(row).getRegion();
        assertEquals(region, regionIn(client.table(TableName.META_TABLE_NAME).get(new Get(region.getRegionName()))));
    }

    @Test
    public void clusterMetricsDescribeAHealthyCluster() throws Exception {
        ClusterMetrics metrics = admin.getClusterMetrics();
        ServerName server = table.getRegionLocator().getRegionLocation(row).getServerName();
        assertEquals(Cluster.sync().getClusterId(), metrics.getClusterId());
        assertFalse(metrics.getHBaseVersion().isEmpty());
        assertNotNull(metrics.getMasterName());
        assertEquals(admin.getMaster(), metrics.getMasterName());
        assertTrue(metrics.getLiveServerMetrics().containsKey(server));
        assertEquals(List.of(), metrics.getDeadServerNames());
    }
}
