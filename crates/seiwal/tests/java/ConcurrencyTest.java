import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import java.util.Collections;
import java.util.List;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.apache.hadoop.hbase.client.Append;
import org.apache.hadoop.hbase.client.CheckAndMutate;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.util.Bytes;
import org.junit.Test;

/** Threads that contend for one row. */
public class ConcurrencyTest extends ClientTest {
    private static final int THREADS = 8;
    private static final int ROUNDS = 40;

    private interface Step<T> {
        T run(Table own, int thread) throws Exception;
    }

    /** Runs the step that many times on each thread, and returns all its answers. */
    private <T> List<T> race(int rounds, Step<T> step) throws Exception {
        Queue<T> answers = new ConcurrentLinkedQueue<>();
        ExecutorService pool = Executors.newFixedThreadPool(THREADS);
        try {
            Blocking.await(IntStream.range(0, THREADS).mapToObj(thread -> pool.submit(() -> {
                Table own = client.table(table.getName());
                for (int round = 0; round < rounds; round++) {
                    answers.add(step.run(own, thread));
                }
                return null;
            })).toList());
        } finally {
            pool.shutdownNow();
        }
        return List.copyOf(answers);
    }

    @Test
    public void everyIncrementGetsItsOwnNumber() throws Exception {
        List<Long> numbers = race(ROUNDS, (own, thread) -> own.incrementColumnValue(row, A, Q, 1));
        assertEquals(LongStream.rangeClosed(1, THREADS * ROUNDS).boxed().toList(), numbers.stream().sorted().toList());
        assertEquals(THREADS * ROUNDS, counter(row));
    }

    @Test
    public void everyAppendExtendsTheOneBefore() throws Exception {
        List<String> seen = race(
                ROUNDS, (own, thread) -> text(own.append(new Append(row).addColumn(A, Q, bytes("" + thread))).value()));
        String last = text(table.get(new Get(row)).value());
        assertEquals(THREADS * ROUNDS, last.length());
        assertEquals(THREADS * ROUNDS, Set.copyOf(seen).size());
        assertTrue(seen.stream().allMatch(last::startsWith));
    }

    @Test
    public void compareAndSetLosesNoUpdate() throws Exception {
        table.put(new Put(row).addColumn(A, Q, Bytes.toBytes(0L)));
        List<Boolean> won = race(ROUNDS, (own, thread) -> {
            byte[] seen = own.get(new Get(row)).value();
            Put next = new Put(row).addColumn(A, Q, Bytes.toBytes(Bytes.toLong(seen) + 1));
            return own.checkAndMutate(CheckAndMutate.newBuilder(row).ifEquals(A, Q, seen).build(next)).isSuccess();
        });
        int wins = Collections.frequency(won, true);
        assertTrue("one win spoils at most one attempt of each other thread", wins >= ROUNDS);
        assertEquals(wins, counter(row));
    }

    @Test
    public void readersNeverSeeHalfOfAnAtomicWrite() throws Exception {
        List<Result> seen = race(ROUNDS, (own, thread) -> {
            own.mutateRow(atomically(put(row, "a:q=" + thread), put(row, "b:q=" + thread)));
            return own.get(new Get(row));
        });
        for (Result result : seen) {
            String first = text(result.getValue(A, Q));
            assertEquals("a:q=" + first + " b:q=" + first, values(result));
        }
    }
}
