import java.io.IOException;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import org.apache.hadoop.hbase.client.Append;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Table;

/**
 * Appends of unique tokens, from any number of threads, to shared cells and to cells of each thread's own. It moves
 * on to new cells so that they stay short. A failed call is never repeated here, as for increments.
 */
final class AppendLoad extends Workload {
    private static final int STEPS_PER_CELL = 20;

    /** For each row, its longest returned value and the number of appends. */
    private record Trail(String longest, int appends) {}

    private final Map<String, Trail> trails = new ConcurrentHashMap<>();
    private final AtomicInteger steps = new AtomicInteger();

    AppendLoad(String name) {
        super(name);
    }

    @Override
    long step(Table table) throws IOException {
        int step = steps.getAndIncrement();
        String shared = key(step / STEPS_PER_CELL);
        append(table, shared, step);
        append(table, shared + "own" + Thread.currentThread().threadId(), step);
        return 400;
    }

    private void append(Table table, String row, int step) throws IOException {
        String token = "<" + step + ">";
        String value = text(table.append(new Append(bytes(row)).addColumn(A, Q, bytes(token))).getValue(A, Q));
        require(value.endsWith(token), () -> "appending " + token + " to " + row + " returned " + value);
        trails.merge(row, new Trail(value, 1), (before, unused) -> {
            String longest = value.length() > before.longest().length() ? value : before.longest();
            require(
                    longest.startsWith(value) && longest.startsWith(before.longest()),
                    () -> row + " returned both " + before.longest() + " and " + value);
            return new Trail(longest, before.appends() + 1);
        });
    }

    @Override
    void expect(Map<String, Consumer<Result>> rows) {
        trails.forEach((row, trail) -> rows.put(row, holding("a:q=" + trail.longest()).andThen(result -> require(
                trail.longest().chars().filter(character -> character == '<').count() == trail.appends(),
                () -> "has " + trail.longest() + " after " + trail.appends() + " appends"))));
    }

    @Override
    String totals() {
        return 2 * steps.get() + " appends to " + trails.size() + " cells";
    }
}
