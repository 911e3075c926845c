import static org.junit.Assert.assertEquals;

import java.util.List;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Mutation;
import org.apache.hadoop.hbase.client.Put;
import org.junit.Test;

/** Where HBase's answer depends on compaction or on the clock, Seiwal applies a row's mutations in order. */
public class WriteOrderTest extends ClientTest {
    /** Enough tries for a delete and a put to share a millisecond. */
    private static final int ROUNDS = 50;

    @Test
    public void deletingTheNewestVersionDoesNotBringBackAPushedOutOne() throws Exception {
        write("a:q@1=out a:r@1=out b:q@1=out");
        write("a:q@2=x a:r@2=x b:q@2=x");
        table.delete(new Delete(row).addColumn(A, Q).addColumn(A, R, 2).addFamilyVersion(B, 2));
        assertEquals("", history());
    }

    @Test
    public void onlyTheKeptVersionsMoveUp() throws Exception {
        for (int timestamp = 1; timestamp <= 7; timestamp++) {
            write("v:q@" + timestamp + "=x");
        }
        table.delete(new Delete(row).addColumn(V, Q, 7).addColumn(V, Q, 6));
        assertEquals("v:q@5=x v:q@4=x v:q@3=x", history());
    }

    @Test
    public void aTimeRangeDoesNotReachAPushedOutVersion() throws Exception {
        write("a:q@1=out");
        write("a:q@2=x");
        assertEquals("", values(table.get(new Get(row).setTimeRange(0, 2))));
    }

    @Test
    public void expiryDoesNotBringBackAPushedOutVersion() throws Exception {
        write("a:q@1=out");
        table.put(put(row, "a:q@2=expired").setTTL(1000));
        assertEquals("", read());
    }

    @Test
    public void raisingVersionsDoesNotBringBackAPushedOutOne() throws Exception {
        TableName name = useNewTable("");
        write("a:q@1=out");
        write("a:q@2=x");
        admin.modifyColumnFamily(name, Tables.family("a").setMaxVersions(3).build());
        assertEquals("a:q@2=x", history());
    }

    private interface Sender {
        void send(Mutation first, Mutation second) throws Exception;
    }

    /** Checks that the later of a put and a delete wins, for each kind of delete that the server stamps. */
    private void assertTheLaterWins(Sender sender) throws Exception {
        for (int round = 0; round < ROUNDS; round++) {
            Delete delete = switch (round % 4) {
                case 0 -> new Delete(row);
                case 1 -> new Delete(row).addFamily(A);
                case 2 -> new Delete(row).addColumns(A, Q);
                default -> new Delete(row).addColumn(A, Q);
            };
            sender.send(put(row, "a:q=doomed"), delete);
            assertEquals("put, then delete, round " + round, "", read());
            sender.send(delete, put(row, "a:q=" + round));
            assertEquals("delete, then put, round " + round, "a:q=" + round, read());
        }
    }

    @Test
    public void theLaterOfAPutAndADeleteWinsInSeparateCalls() throws Exception {
        assertTheLaterWins((first, second) -> {
            for (Mutation mutation : List.of(first, second)) {
                if (mutation instanceof Put put) {
                    table.put(put);
                } else {
                    table.delete((Delete) mutation);
                }
            }
        });
    }

    @Test
    public void theLaterOfAPutAndADeleteWinsInABatch() throws Exception {
        assertTheLaterWins((first, second) -> table.batch(List.of(first, second), new Object[2]));
    }

    @Test
    public void theLaterOfAPutAndADeleteWinsInRowMutations() throws Exception {
        assertTheLaterWins((first, second) -> table.mutateRow(atomically(first, second)));
    }

    @Test
    public void aCounterIsVisibleRightAfterItsDelete() throws Exception {
        for (int round = 0; round < ROUNDS; round++) {
            table.delete(new Delete(row));
            assertEquals(1, table.incrementColumnValue(row, A, Q, 1));
            assertEquals(1, counter(row));
        }
    }
}
