import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.hadoop.hbase.client.Append;
import org.apache.hadoop.hbase.client.CheckAndMutate;
import org.apache.hadoop.hbase.client.CheckAndMutateResult;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Increment;
import org.apache.hadoop.hbase.client.Mutation;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.filter.KeyOnlyFilter;
import org.apache.hadoop.hbase.regionserver.NoSuchColumnFamilyException;
import org.apache.hadoop.hbase.util.Bytes;
import org.junit.Test;

/** Lists of actions that span regions, and buffered mutators. */
public class BatchTest extends ClientTest {
    /** Rows that jump between the regions, in no sorted order. */
    private List<byte[]> scattered(int count) {
        return IntStream.range(0, count).mapToObj(i -> rowAt("zai".charAt(i % 3) + "" + i)).toList();
    }

    /** Puts that store each row's key as its value. */
    private static List<Put> selfNaming(List<byte[]> keys) {
        return keys.stream().map(key -> new Put(key).addColumn(A, Q, key)).toList();
    }

    private void assertSelfNaming(List<byte[]> keys) throws IOException {
        Result[] results = table.get(keys.stream().map(Get::new).toList());
        assertEquals(join(keys, key -> "a:q=" + text(key)), join(List.of(results), Notation::values));
    }

    @Test
    public void aMultiGetAnswersInRequestOrder() throws Exception {
        List<byte[]> keys = scattered(600);
        table.put(selfNaming(keys));
        assertSelfNaming(keys);
    }

    @Test
    public void eachGetOfAListKeepsItsOwnOptions() throws Exception {
        write("a:q=1 v:q@1=old v:q@2=new");
        Result[] results = table.get(List.of(
                new Get(row).addFamily(A),
                new Get(rowAt("z")),
                new Get(row).addFamily(V).readAllVersions(),
                new Get(row).setFilter(new KeyOnlyFilter())));
        assertEquals(
                List.of("a:q=1", "", "v:q=new v:q=old", "a:q= v:q="),
                Stream.of(results).map(Notation::values).toList());
    }

    @Test
    public void listsOfDeletesAndExistenceChecks() throws Exception {
        List<byte[]> keys = scattered(4);
        table.put(selfNaming(keys));
        table.delete(new ArrayList<>(List.of(new Delete(keys.get(0)), new Delete(keys.get(2)).addColumn(A, Q))));
        assertArrayEquals(new boolean[] {false, true, false, true}, table.exists(keys.stream().map(Get::new).toList()));
    }

    @Test
    public void changesToOneColumnApplyInRequestOrder() throws Exception {
        table.put(List.of(put(row, "b:q=first"), put(row, "b:q=second"), put(row, "b:q=last")));
        Object[] outcomes = batch(new Append(row).addColumn(A, Q, Q), new Append(row).addColumn(A, Q, R));
        assertEquals("a:q=q a:q=qr", join(List.of(outcomes), outcome -> values((Result) outcome)));
        assertEquals("a:q=qr b:q=last", read());
    }

    @Test
    public void oneBatchMixesEveryKindOfAction() throws Exception {
        List<byte[]> keys = scattered(8);
        table.put(keys.stream().map(key -> put(key, "b:q=old")).toList());
        Object[] outcomes = batch(
                put(keys.get(0), "b:q=new"),
                new Get(keys.get(1)),
                new Delete(keys.get(2)),
                new Increment(keys.get(3)).addColumn(A, Q, 9),
                new Append(keys.get(4)).addColumn(B, Q, bytes("er")),
                atomically(put(keys.get(5), "b:r=new"), new Delete(keys.get(5)).addColumns(B, Q)),
                CheckAndMutate.newBuilder(keys.get(6)).ifNotExists(B, Q).build(put(keys.get(6), "b:q=no")),
                CheckAndMutate.newBuilder(keys.get(7)).ifNotExists(B, R).build(put(keys.get(7), "b:q=yes")));

        String nine = "a:q=" + text(Bytes.toBytes(9L));
        assertEquals(
                List.of("", "b:q=old", "", nine, "b:q=older", ""),
                Stream.of(outcomes).limit(6).map(outcome -> values((Result) outcome)).toList());
        assertFalse(((CheckAndMutateResult) outcomes[6]).isSuccess());
        assertTrue(((CheckAndMutateResult) outcomes[7]).isSuccess());
        assertEquals(
                List.of("b:q=new", "b:q=old", "", nine + " b:q=old", "b:q=older", "b:r=new", "b:q=old", "b:q=yes"),
                Stream.of(table.get(keys.stream().map(Get::new).toList())).map(Notation::values).toList());
    }

    @Test
    public void aFailedActionLeavesTheOthersInItsRegionAlone() throws Exception {
        write("a:q=four");
        Object[] outcomes = batch(
                put(rowAt("k1"), "a:q=before"),
                put(rowAt("k2"), "a:q=lost missing:q=x"),
                new Increment(row).addColumn(A, Q, 1),
                new Get(row).addFamily(MISSING),
                new Get(row),
                put(rowAt("k3"), "a:q=after"));
        assertEquals(
                "Result NoSuchColumnFamilyException DoNotRetryIOException NoSuchColumnFamilyException Result Result",
                join(List.of(outcomes), outcome -> outcome.getClass().getSimpleName()));
        assertEquals("a:q=four", values((Result) outcomes[4]));
        assertEquals("a:q=before", read(rowAt("k1")));
        assertEquals("", read(rowAt("k2")));
        assertEquals("a:q=after", read(rowAt("k3")));
    }

    @Test
    public void aBufferedMutatorDeliversEverythingOverManyFlushes() throws Exception {
        write("a:q=doomed");
        List<byte[]> keys = scattered(2000);
        List<Mutation> mutations = new ArrayList<>(selfNaming(keys));
        mutations.add(1000, new Delete(row));
        client.writeBuffered(table.getName(), 64 << 10, mutations);
        assertSelfNaming(keys);
        assertEquals("", read());
    }

    @Test
    public void aBufferedMutatorReportsAFailedPut() throws Exception {
        List<Put> puts = List.of(put(row, "a:q=good"), put(rowAt("k"), "missing:q=bad"));
        assertFails(NoSuchColumnFamilyException.class, () -> client.writeBuffered(table.getName(), 1 << 20, puts));
        assertEquals("a:q=good", read());
    }
}
