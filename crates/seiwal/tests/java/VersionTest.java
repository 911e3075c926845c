import static org.junit.Assert.assertEquals;

import java.util.List;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Scan;
import org.junit.Test;

/** Version counts, time ranges and NEW_VERSION_BEHAVIOR. */
public class VersionTest extends ClientTest {
    private static final byte[] N = bytes("n");
    private static final Fixture FIXTURE = new Fixture(
            "",
            List.of(),
            Tables.family("a"),
            Tables.family("v").setMaxVersions(3),
            Tables.family("n").setMaxVersions(2).setNewVersionBehavior(true));

    @Override
    Fixture fixture() {
        return FIXTURE;
    }

    @Test
    public void theHighestTimestampWinsWhateverTheWriteOrder() throws Exception {
        write("a:q@9=high v:q@9=high");
        write("a:q@5=low v:q@5=low");
        assertEquals("a:q=high v:q=high", read());
    }

    @Test
    public void theLaterWriteWinsAtOneTimestamp() throws Exception {
        write("v:q@5=z");
        write("v:q@5=a");
        assertEquals("v:q@5=a", history());
    }

    @Test
    public void aReadIsCappedByItsRequestAndByTheFamily() throws Exception {
        for (int timestamp : new int[] {2, 4, 1, 5, 3}) {
            write("a:q@" + timestamp + "=x v:q@" + timestamp + "=x");
        }
        assertEquals("a:q@5=x v:q@5=x v:q@4=x v:q@3=x", history());
        assertEquals("a:q@5=x v:q@5=x v:q@4=x", versions(table.get(new Get(row).readVersions(2))));
        assertEquals("v:q@5=x v:q@4=x", versions(scan(scanOfRow().addColumn(V, Q).readVersions(2)).get(0)));
    }

    @Test
    public void timestampsSpanTheWholeRange() throws Exception {
        String cells = "v:q@" + (Long.MAX_VALUE - 1) + "=last v:q@4294967296=middle v:q@0=first";
        write(cells);
        assertEquals(cells, history());
    }

    @Test
    public void aTimeRangeIncludesItsStartAndExcludesItsEnd() throws Exception {
        write("v:q@10=x v:q@20=y v:q@30=z");
        assertEquals("v:q@20=y v:q@10=x", versions(table.get(new Get(row).readAllVersions().setTimeRange(10, 30))));
        assertEquals("v:q@20=y", versions(table.get(new Get(row).setTimeRange(0, 30))));
        assertEquals("v:q@10=x", versions(table.get(new Get(row).setTimestamp(10))));
        assertEquals("", versions(table.get(new Get(row).setTimeRange(20, 20))));
        assertEquals("v:q@20=y", versions(scan(scanOfRow().readAllVersions().setTimeRange(11, 21)).get(0)));
        assertEquals(List.of(), scan(scanOfRow().setTimeRange(31, 40)));
    }

    @Test
    public void aFamilysTimeRangeReplacesTheGeneralOne() throws Exception {
        write("a:q@10=x a:r@30=y v:q@10=x v:q@30=y");
        Get get = new Get(row).setTimeRange(25, 35).setColumnFamilyTimeRange(V, 5, 15);
        assertEquals("a:r@30=y v:q@10=x", versions(table.get(get)));
        Scan scan = scanOfRow().setTimeRange(25, 35).setColumnFamilyTimeRange(A, 5, 15);
        assertEquals("a:q@10=x v:q@30=y", versions(scan(scan).get(0)));
    }

    @Test
    public void underNewVersionBehaviorADeleteHidesOnlyEarlierWrites() throws Exception {
        write("n:q@5=old n:r@5=old n:s@5=old");
        table.delete(new Delete(row).addColumns(N, Q, 9).addColumn(N, R, 5));
        write("n:q@3=new n:r@5=new");
        assertEquals("n:q@3=new n:r@5=new n:s@5=old", history());
        table.delete(new Delete(row).addFamily(N, 9));
        write("n:s@1=new");
        assertEquals("n:s@1=new", history());
    }

    @Test
    public void underNewVersionBehaviorAPushedOutVersionStaysOut() throws Exception {
        write("n:q@1=x");
        write("n:q@2=y");
        write("n:q@3=z");
        table.delete(new Delete(row).addColumn(N, Q, 3));
        assertEquals("n:q@2=y", history());
    }
}
