import java.io.IOException;
import java.util.List;
import org.apache.hadoop.hbase.CompareOperator;
import org.apache.hadoop.hbase.client.CheckAndMutate;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Mutation;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Row;
import org.apache.hadoop.hbase.client.RowMutations;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.filter.Filter;
import org.apache.hadoop.hbase.io.TimeRange;

/**
 * Random writes for {@link Differential}. All timestamps are explicit.
 * Nothing depends on the order inside one request, where HBase and Seiwal differ on purpose.
 */
final class RandomWrites extends Notation {
    private record Column(String family, String qualifier) {
        @Override
        public String toString() {
            return family + ":" + qualifier;
        }
    }

    private final Dice dice;

    RandomWrites(Dice dice) {
        this.dice = dice;
    }

    Described<Operation> next() throws IOException {
        String row = dice.row();
        return switch (dice.below(12)) {
            case 0 -> send(delete(row), Table::delete);
            case 1 -> send(deleteLatest(row), Table::delete);
            case 2 -> send(rowMutations(row), Table::mutateRow);
            case 3, 4 -> conditional(row);
            case 5, 6 -> putList();
            default -> send(put(row), Table::put);
        };
    }

    interface Sender<T> {
        void send(Table table, T request) throws IOException;
    }

    static <T> Described<Operation> send(Described<T> request, Sender<T> sender) {
        Operation operation = table -> {
            sender.send(table, request.value());
            return "done";
        };
        return new Described<>(operation, request.text());
    }

    /** Now and then of a family that the table lacks. */
    private Column column() {
        return new Column(dice.oneIn(300) ? "missing" : dice.family(), dice.qualifier());
    }

    private Described<Put> put(String row) {
        String cells = join(
                dice.some(5, this::column),
                column -> column + "@" + dice.timestamp() + "=" + text(dice.valueFor(column.qualifier())));
        return Described.of(put(row, cells), "put", row, cells);
    }

    private Described<Operation> putList() {
        List<Described<Put>> puts = dice.some(5, dice::row).stream().map(this::put).toList();
        return send(Described.of(Described.values(puts), "list", puts.toArray()), Table::put);
    }

    private Described<Delete> delete(String row) {
        if (dice.oneIn(6)) {
            long timestamp = dice.earlyTimestamp();
            return Described.of(new Delete(bytes(row), timestamp), "delete", row, "row<=" + timestamp);
        }
        Delete delete = new Delete(bytes(row));
        return Described.of(delete, "delete", row, join(dice.some(3, this::column), column -> mark(delete, column)));
    }

    /** Adds a marker to the delete, and describes it. */
    private String mark(Delete delete, Column column) {
        byte[] family = bytes(column.family());
        byte[] qualifier = bytes(column.qualifier());
        long exact = dice.timestamp();
        long upTo = dice.earlyTimestamp();
        switch (dice.below(4)) {
            case 0:
                delete.addColumn(family, qualifier, exact);
                return column + "@" + exact;
            case 1:
                delete.addColumns(family, qualifier, exact);
                return column + "<=" + exact;
            case 2:
                delete.addFamilyVersion(family, exact);
                return column.family() + "@" + exact;
            default:
                // This call also drops the family's earlier markers from the delete.
                delete.addFamily(family, upTo);
                return "only:" + column.family() + "<=" + upTo;
        }
    }

    private Described<Delete> deleteLatest(String row) {
        Column column = column();
        Delete delete = new Delete(bytes(row));
        int times = 1 + dice.below(2);
        for (int i = 0; i < times; i++) {
            delete.addColumn(bytes(column.family()), bytes(column.qualifier()));
        }
        return Described.of(delete, "deleteLatest", row, column, "times=" + times);
    }

    private Described<RowMutations> rowMutations(String row) throws IOException {
        Described<Put> put = put(row);
        Described<Delete> delete = delete(row);
        List<Described<? extends Mutation>> parts = dice.oneIn(2) ? List.of(put, delete) : List.of(delete, put);
        RowMutations mutations = RowMutations.of(List.of(parts.get(0).value(), parts.get(1).value()));
        return Described.of(mutations, "rowMutations", parts.toArray());
    }

    private Described<Operation> conditional(String row) throws IOException {
        Column column = column();
        CompareOperator operator = dice.operator();
        byte[] operand = dice.valueFor(column.qualifier());
        TimeRange range = dice.oneIn(4) ? dice.timeRange() : TimeRange.allTime();
        CheckAndMutate.Builder condition = CheckAndMutate.newBuilder(bytes(row)).timeRange(range);
        String test;
        if (dice.oneIn(3)) {
            Described<Filter> filter = new RandomFilters(dice).filter(1);
            condition.ifMatches(filter.value());
            test = filter.text();
        } else {
            condition.ifMatches(bytes(column.family()), bytes(column.qualifier()), operator, operand);
            test = "'" + text(operand) + "' " + operator + " " + column;
        }

        Described<? extends Row> action = switch (dice.below(4)) {
            case 0 -> delete(row);
            case 1 -> rowMutations(row);
            default -> put(row);
        };
        if (action.text().contains("missing")) {
            // HBase notices an unknown family only if the condition holds.
            return conditional(row);
        }
        CheckAndMutate request;
        if (action.value() instanceof Put put) {
            request = condition.build(put);
        } else if (action.value() instanceof Delete delete) {
            request = condition.build(delete);
        } else {
            request = condition.build((RowMutations) action.value());
        }
        Operation operation = table -> "applied=" + table.checkAndMutate(request).isSuccess();
        return Described.of(operation, "if", range.isAllTime() ? test : test + " in " + Dice.span(range), action);
    }
}
