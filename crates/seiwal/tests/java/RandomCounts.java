import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import org.apache.hadoop.hbase.client.Append;
import org.apache.hadoop.hbase.client.CheckAndMutate;
import org.apache.hadoop.hbase.client.CheckAndMutateResult;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Increment;
import org.apache.hadoop.hbase.client.Mutation;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.RowMutations;
import org.apache.hadoop.hbase.client.Table;

/**
 * Random increments and appends for {@link Differential}. Each server stamps them by its own clock, so they have
 * their own table, and only the newest values are compared. Puts are dated before them all.
 */
final class RandomCounts extends Notation {
    /** Rows are left after this many operations, so that columns keep being created. */
    private static final int OPERATIONS_PER_ROUND = 25;

    private final Dice dice;
    private int made;

    RandomCounts(Dice dice) {
        this.dice = dice;
    }

    Described<Operation> next() throws IOException {
        made++;
        String row = row();
        return switch (dice.below(8)) {
            case 0 -> Described.of(table -> values(table.get(new Get(bytes(row)))), "get", row);
            case 1 -> start(row);
            case 2 -> conditional(row);
            case 3 -> batch();
            default -> alone(change(row));
        };
    }

    private String row() {
        return dice.pick(List.of("x", "y", "z")) + made / OPERATIONS_PER_ROUND;
    }

    private Described<Operation> start(String row) {
        String qualifier = dice.qualifier();
        String cell = dice.family() + ":" + qualifier + "@" + made + "=" + text(dice.valueFor(qualifier));
        return RandomWrites.send(Described.of(put(row, cell), "put", row, cell), Table::put);
    }

    private Described<? extends Mutation> change(String row) {
        return dice.oneIn(2) ? increment(row) : append(row);
    }

    /** Now and then of a column that holds text, which is an error unless that is eight bytes long. */
    private Described<Increment> increment(String row) {
        Increment increment = new Increment(bytes(row)).setReturnResults(!dice.oneIn(8));
        String columns = join(dice.some(3, dice::family), family -> {
            String qualifier = dice.oneIn(6) ? dice.qualifier() : Dice.NUMBER;
            long amount = dice.oneIn(10) ? Long.MAX_VALUE : dice.number();
            increment.addColumn(bytes(family), bytes(qualifier), amount);
            return family + ":" + qualifier + "+" + amount;
        });
        return Described.of(increment, "increment", row, columns, "results=" + increment.isReturnResults());
    }

    private Described<Append> append(String row) {
        Append append = new Append(bytes(row)).setReturnResults(!dice.oneIn(8));
        String columns = join(dice.some(3, dice::qualifier), qualifier -> {
            String family = dice.family();
            byte[] value = dice.valueFor(qualifier);
            append.addColumn(bytes(family), bytes(qualifier), value);
            return family + ":" + qualifier + "+'" + text(value) + "'";
        });
        return Described.of(append, "append", row, columns, "results=" + append.isReturnResults());
    }

    private Described<Operation> alone(Described<? extends Mutation> change) {
        if (dice.oneIn(4)) {
            return Described.of(
                    table -> shown(table.mutateRow(RowMutations.of(List.of(change.value())))), "rowMutations", change);
        }
        Operation operation = table ->
                shown(change.value() instanceof Increment one ? table.increment(one) : table.append((Append) change.value()));
        return new Described<>(operation, change.text());
    }

    private Described<Operation> conditional(String row) {
        String family = dice.family();
        byte[] operand = dice.valueFor(Dice.NUMBER);
        var operator = dice.operator();
        var condition = CheckAndMutate.newBuilder(bytes(row)).ifMatches(bytes(family), bytes(Dice.NUMBER), operator, operand);
        Described<? extends Mutation> change = change(row);
        CheckAndMutate request =
                change.value() instanceof Increment one ? condition.build(one) : condition.build((Append) change.value());
        return Described.of(table -> {
            CheckAndMutateResult result = table.checkAndMutate(request);
            return "applied=" + result.isSuccess() + " " + shown(result.getResult());
        }, "if", "'" + text(operand) + "' " + operator + " " + family + ":" + Dice.NUMBER, change);
    }

    /** Of appends to distinct rows: none can fail, and their order decides nothing. */
    private Described<Operation> batch() {
        List<Described<Append>> appends = dice.some(3, this::row).stream().map(this::append).toList();
        return Described.of(table -> {
            Object[] results = new Object[appends.size()];
            try {
                table.batch(Described.values(appends), results);
            } catch (InterruptedException interrupted) {
                throw new IOException(interrupted);
            }
            return join(Arrays.asList(results), result -> "[" + shown((Result) result) + "]");
        }, "batch", appends.toArray());
    }

    private static String shown(Result result) {
        return result == null ? "null" : values(result);
    }
}
