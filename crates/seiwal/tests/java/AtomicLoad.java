import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.apache.hadoop.hbase.client.CheckAndMutate;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.RowMutations;
import org.apache.hadoop.hbase.client.Table;

/** Takes each new row through a checkAndMutate, then RowMutations, then a checkAndMutate that must be refused. */
final class AtomicLoad extends Workload {
    private int finished;
    private int repeated;

    AtomicLoad(String name) {
        super(name);
    }

    @Override
    long step(Table table) throws IOException {
        String key = key(finished);
        byte[] row = bytes(key);
        CheckAndMutate claim = CheckAndMutate.newBuilder(row).ifNotExists(A, Q).build(put(row, "a:q=mine a:draft=x"));
        if (!table.checkAndMutate(claim).isSuccess()) {
            // The client's retry has no nonce, so it finds its own first attempt in the way.
            String found = values(table.get(new Get(row)));
            require(found.equals("a:draft=x a:q=mine"),
                    () -> "the claim of " + key + " was refused over [" + found + "]");
            repeated++;
        }
        table.mutateRow(RowMutations.of(
                List.of(new Delete(row).addColumns(A, bytes("draft")), put(row, "a:final=x"), put(row, "b:final=x"))));

        CheckAndMutate rival = CheckAndMutate.newBuilder(row).ifNotExists(A, Q).build(put(row, "a:q=rival"));
        require(!table.checkAndMutate(rival).isSuccess(), () -> key + " was claimed twice");
        finished++;
        return 500;
    }

    @Override
    void expect(Map<String, Consumer<Result>> rows) {
        Consumer<Result> check = holding("a:final=x a:q=mine b:final=x");
        IntStream.range(0, finished).forEach(number -> rows.put(key(number), check));
    }

    @Override
    String totals() {
        return 2 * finished + " checkAndMutates (" + repeated + " met their own first attempt), " + finished
                + " RowMutations";
    }
}
