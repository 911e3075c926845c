import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.Function;
import java.util.stream.LongStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.KeepDeletedCells;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;

/**
 * Sends the same seeded operations to two clusters and compares the answers:
 * {@code Differential QUORUM_A QUORUM_B FIRST_SEED SEEDS OPERATIONS}. Each seed has its own tables, and that many operations.
 *
 * <p>The tables keep every version and never compact, because HBase's answers otherwise depend on when it does.
 * The two sides flush at different points, which must not show.
 */
public final class Differential extends Notation {
    private static final int MOST_DIFFERENCES = 5;
    private static final int SEEDS_AT_ONCE = 8;
    private static final int OPERATIONS_PER_TIMESTAMP = 60;
    private static final int OPERATIONS_PER_FLUSH = 1000;

    /** One cluster, with its tables. */
    private record Side(Admin admin, Table table, Table counters) {
        static Side open(Connection connection) throws IOException {
            TableName name = TableName.valueOf(Tables.uniqueName());
            ColumnFamilyDescriptorBuilder[] families = Dice.FAMILIES.stream()
                    .map(family -> Tables.family(family).setMaxVersions(Integer.MAX_VALUE)
                            .setKeepDeletedCells(family.equals(Dice.KEEPS_DELETED) ? KeepDeletedCells.TRUE : KeepDeletedCells.FALSE))
                    .toArray(ColumnFamilyDescriptorBuilder[]::new);
            Admin admin = connection.getAdmin();
            admin.createTable(Tables.schema(name, families).setCompactionEnabled(false).build(), keys(Dice.SPLITS));
            TableName counters = Tables.create(admin, "", families);
            return new Side(admin, connection.getTable(name), connection.getTable(counters));
        }

        Answer ask(Operation operation, Function<Side, Table> target) {
            try {
                return new Answer(operation.run(target.apply(this)), null);
            } catch (IOException | RuntimeException error) {
                Throwable cause = Failures.unwrap(error);
                return new Answer(cause.getClass().getName(), cause);
            }
        }
    }

    /** Only the text is compared: the cells, or the class of the error. */
    private record Answer(String text, Throwable error) {
        @Override
        public String toString() {
            return error != null ? Failures.summary(error) : text.isEmpty() ? "nothing" : text;
        }
    }

    private final Side a;
    private final Side b;
    private int compared;
    private int empty;
    private int errors;
    private int differences;

    private Differential(Side a, Side b) {
        this.a = a;
        this.b = b;
    }

    public static void main(String[] args) {
        if (args.length != 5) {
            System.err.println("usage: Differential QUORUM_A QUORUM_B FIRST_SEED SEEDS OPERATIONS");
            System.exit(2);
        }
        Program.exit(() -> {
            Connection a = connect(args[0]);
            Connection b = connect(args[1]);
            long first = Long.parseLong(args[2]);
            int operations = Integer.parseInt(args[4]);
            Program.muteStandardError();
            List<Callable<Differential>> runs = LongStream.range(first, first + Long.parseLong(args[3]))
                    .<Callable<Differential>>mapToObj(
                            seed -> () -> new Differential(Side.open(a), Side.open(b)).run(seed, operations))
                    .toList();
            long compared = 0;
            long differences = 0;
            for (Future<Differential> run : Executors.newFixedThreadPool(SEEDS_AT_ONCE).invokeAll(runs)) {
                compared += run.get().compared;
                differences += run.get().differences;
            }
            System.out.printf("in all: %d operations, %d differences%n", compared, differences);
            return differences == 0 ? 0 : 1;
        });
    }

    private static Connection connect(String quorum) throws IOException {
        Configuration settings = Cluster.throughZooKeeper(quorum);
        settings.setInt("hbase.client.retries.number", 4);
        return ConnectionFactory.createConnection(settings);
    }

    private Differential run(long seed, int operations) throws IOException {
        Dice dice = new Dice(seed);
        RandomWrites writes = new RandomWrites(dice);
        RandomReads reads = new RandomReads(dice);
        RandomCounts counts = new RandomCounts(dice);
        for (int number = 1; number <= operations && differences < MOST_DIFFERENCES; number++) {
            if (number % OPERATIONS_PER_TIMESTAMP == 0) {
                dice.slideWindow();
            }
            if (number % OPERATIONS_PER_FLUSH == 0) {
                Side side = dice.oneIn(2) ? a : b;
                side.admin().flush(side.table().getName());
            }
            if (dice.oneIn(10)) {
                compare(counts.next(), Side::counters);
            } else {
                compare(dice.below(5) < 2 ? writes.next() : reads.next(), Side::table);
            }
        }
        compare(Described.of(
                table -> rows(Tables.scan(table, new Scan().readAllVersions()), Notation::versions), "everything"), Side::table);
        compare(Described.of(table -> rows(Tables.scan(table, new Scan()), Notation::values), "all counts"), Side::counters);
        for (Side side : List.of(a, b)) {
            Tables.drop(side.admin(), side.table().getName());
            Tables.drop(side.admin(), side.counters().getName());
        }
        System.out.printf(
                "seed %d: %d operations (%d empty answers, %d errors), %d differences%n",
                seed, compared, empty, errors, differences);
        return this;
    }

    private void compare(Described<Operation> operation, Function<Side, Table> target) {
        Answer fromA = a.ask(operation.value(), target);
        Answer fromB = b.ask(operation.value(), target);
        compared++;
        empty += fromA.text().isEmpty() ? 1 : 0;
        errors += fromA.error() != null ? 1 : 0;
        if (!fromA.text().equals(fromB.text())) {
            differences++;
            int parting = Arrays.mismatch(fromA.text().toCharArray(), fromB.text().toCharArray());
            System.out.println("operation " + compared + ": " + operation
                    + "\n    A: " + excerpt(fromA, parting) + "\n    B: " + excerpt(fromB, parting));
        }
    }

    /** A long answer is cut to the stretch around the first difference, from the start of that row if it is near. */
    private static String excerpt(Answer answer, int parting) {
        String text = answer.toString();
        int from = answer.error() != null ? 0 : Math.max(parting - 400, text.lastIndexOf("] ", parting - 3) + 1);
        int to = Math.min(text.length(), from + 700);
        return (from > 0 ? "..." : "") + text.substring(from, to) + (to < text.length() ? "..." : "");
    }
}
