import java.io.IOException;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Table;

/** Puts of new rows, and deletes of some earlier ones. Repeating either does no harm. */
final class PutLoad extends Workload {
    private static final int SMALL = 40;
    private static final int LARGE = 3 << 20;

    private final int rowsPerCall;
    private final Allowance largeValues;
    private final BitSet large = new BitSet();
    private final BitSet deleted = new BitSet();
    private int written;

    /** With a rate of zero there are no large values. */
    PutLoad(String name, int rowsPerCall, long largeBytesPerSecond) {
        super(name);
        this.rowsPerCall = rowsPerCall;
        largeValues = largeBytesPerSecond == 0 ? null : new Allowance(largeBytesPerSecond);
    }

    private byte[] value(int number) {
        byte[] value = new byte[large.get(number) ? LARGE : SMALL];
        new Random(key(number).hashCode()).nextBytes(value);
        return value;
    }

    @Override
    long step(Table table) throws IOException {
        large.set(written, largeValues != null && largeValues.trySpend(LARGE));
        List<Put> puts = IntStream.range(written, written + rowsPerCall)
                .mapToObj(number -> new Put(bytes(key(number))).addColumn(A, Q, value(number)))
                .toList();
        if (rowsPerCall == 1) {
            table.put(puts.get(0));
        } else {
            table.put(puts);
        }
        written += rowsPerCall;

        // The victim was written long enough ago that a restart often lies between its put and its delete.
        int victim = written * 3 / 4;
        if (written / rowsPerCall % 4 == 0 && !large.get(victim)) {
            table.delete(new Delete(bytes(key(victim))));
            deleted.set(victim);
        }
        return 150L * rowsPerCall;
    }

    @Override
    void expect(Map<String, Consumer<Result>> rows) {
        IntStream.range(0, written).filter(number -> !deleted.get(number)).forEach(number -> rows.put(
                key(number),
                result -> require(
                        result.size() == 1 && Arrays.equals(value(number), result.getValue(A, Q)),
                        () -> "has the wrong value")));
    }

    @Override
    String totals() {
        return written + " puts (" + large.cardinality() + " large), " + deleted.cardinality() + " deletes";
    }
}
