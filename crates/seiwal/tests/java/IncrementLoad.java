import java.io.IOException;
import java.util.BitSet;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * Increments by one, from any number of threads: each has a counter of its own, and all share a few. A failed call
 * is never repeated here, because only the client's own retry reuses its nonce.
 */
final class IncrementLoad extends Workload {
    private static final int SHARED = 3;

    /** The values that each counter has returned. */
    private final Map<String, BitSet> returned = new HashMap<>();
    private final AtomicInteger steps = new AtomicInteger();

    IncrementLoad(String name) {
        super(name);
    }

    @Override
    long step(Table table) throws IOException {
        increment(table, key(steps.getAndIncrement() % SHARED * 3L));
        increment(table, key(Thread.currentThread().threadId()) + "own");
        return 300;
    }

    private void increment(Table table, String counter) throws IOException {
        int value = Math.toIntExact(table.incrementColumnValue(bytes(counter), A, Q, 1));
        synchronized (returned) {
            BitSet seen = returned.computeIfAbsent(counter, unused -> new BitSet());
            require(!seen.get(value), () -> "counter " + counter + " returned " + value + " twice");
            seen.set(value);
        }
    }

    @Override
    void expect(Map<String, Consumer<Result>> rows) {
        returned.forEach((counter, seen) -> rows.put(counter, result -> {
            long stored = Bytes.toLong(result.getValue(A, Q));
            int calls = seen.cardinality();
            require(stored == calls, () -> "counts " + stored + " after " + calls + " increments");
            require(seen.nextClearBit(1) > calls, () -> "never returned " + seen.nextClearBit(1));
        }));
    }

    @Override
    String totals() {
        return 2 * steps.get() + " increments of " + returned.size() + " counters";
    }
}
