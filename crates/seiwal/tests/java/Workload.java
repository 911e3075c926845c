import java.io.IOException;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Table;

/** One kind of write in {@link CrashLoad}, and the record of what the server has acknowledged of it. */
abstract class Workload extends Notation {
    static final byte[] A = bytes("a");
    static final byte[] Q = bytes("q");

    /** Row keys start with a digit, so each workload touches every region. */
    static final String SPLITS = "2 4 6 8";

    final String name;

    Workload(String name) {
        this.name = name;
    }

    /** Makes some calls and checks their answers. Returns about how many bytes that added to the log. */
    abstract long step(Table table) throws IOException;

    /** Adds each row that must be in the table, with a check that throws if its cells are wrong. */
    abstract void expect(Map<String, Consumer<Result>> rows);

    abstract String totals();

    final String key(long number) {
        return number % 10 + name + number;
    }

    static Consumer<Result> holding(String cells) {
        return result -> require(values(result).equals(cells), () -> "has " + values(result) + " instead of " + cells);
    }

    static void require(boolean condition, Supplier<String> problem) {
        if (!condition) {
            throw new IllegalStateException(problem.get());
        }
    }
}
