import static org.junit.Assert.assertArrayEquals;

import java.io.IOException;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.junit.Test;
import org.junit.runner.Description;
import org.junit.runner.JUnitCore;
import org.junit.runner.Request;
import org.junit.runner.manipulation.Filter;
import org.junit.runner.notification.Failure;
import org.junit.runner.notification.RunListener;

/**
 * Runs the integration tests against a server: {@code Suite zookeeper|rpc HOST:PORT [TEST CLASS...]}. The system
 * property {@code target=hbase} leaves out what Seiwal does differently on purpose, and {@code skip} the classes and
 * methods that it names.
 */
public final class Suite {
    private static final List<Class<?>> LIKE_HBASE = List.of(
            PutGetTest.class, DeleteTest.class, VersionTest.class, ExpiryTest.class, CounterTest.class,
            ConditionTest.class, RowMutationsTest.class, BatchTest.class, ConcurrencyTest.class, ScanTest.class,
            ScannerTest.class, LargeRowTest.class, RowFilterTest.class, CellFilterTest.class, FilterListTest.class,
            LocationTest.class, SchemaTest.class, TableStateTest.class, NamespaceTest.class, ErrorTest.class,
            KeyFilterTest.class, RareFilterTest.class, HistoryTest.class, FilterConditionTest.class, RegionAdminTest.class);
    private static final List<Class<?>> UNLIKE_HBASE =
            List.of(WriteOrderTest.class, MendedFilterTest.class, UnsupportedTest.class);

    private Suite() {}

    public static void main(String[] args) {
        Program.exit(() -> run(args));
    }

    private static int run(String[] args) throws Exception {
        List<Class<?>> classes = args.length < 2 ? List.of() : choose(List.of(args).subList(2, args.length));
        if (classes.isEmpty() || !List.of("zookeeper", "rpc").contains(args[0])) {
            System.err.println("usage: Suite zookeeper|rpc HOST:PORT [TEST CLASS...]");
            System.err.println("test classes: " + Notation.join(available(), Class::getName));
            return 2;
        }
        Cluster.connect(
                args[0].equals("rpc") ? Cluster.throughRpcRegistry(args[1]) : Cluster.throughZooKeeper(args[1]));
        Program.muteStandardError();

        JUnitCore junit = new JUnitCore();
        junit.addListener(new RunListener() {
            @Override
            public void testFailure(Failure failure) {
                report(failure);
            }
        });
        var result = junit.run(Request.classes(classes.toArray(Class<?>[]::new)).filterWith(new Skipping()));
        int failed = result.getFailureCount();
        int passed = result.getRunCount() - failed;
        failed += junit.run(Cleanup.class).getFailureCount();
        System.out.println(passed + " passed, " + failed + " failed");
        return failed == 0 ? 0 : 1;
    }

    private static List<Class<?>> available() {
        boolean hbase = "hbase".equals(System.getProperty("target"));
        return hbase ? LIKE_HBASE : Stream.concat(LIKE_HBASE.stream(), UNLIKE_HBASE.stream()).toList();
    }

    /** The named classes; all if there are no names, and none if a name is unknown. */
    private static List<Class<?>> choose(List<String> names) {
        List<Class<?>> chosen =
                available().stream().filter(type -> names.isEmpty() || names.contains(type.getName())).toList();
        return chosen.size() < Set.copyOf(names).size() ? List.of() : chosen;
    }

    private static void report(Failure failure) {
        String testClass = failure.getDescription().getClassName();
        String place = Stream.of(failure.getException().getStackTrace())
                .filter(frame -> frame.getClassName().equals(testClass))
                .map(frame -> " line " + frame.getLineNumber())
                .reduce((inner, outer) -> outer)
                .orElse("");
        System.out.println("FAILED " + testClass + "." + failure.getDescription().getMethodName() + place);
        System.out.println("    " + Failures.summary(failure.getException()));
    }

    private static final class Skipping extends Filter {
        private final List<String> names = Notation.words(System.getProperty("skip", "")).toList();

        @Override
        public boolean shouldRun(Description test) {
            return names.stream().noneMatch(test.getDisplayName()::contains);
        }

        @Override
        public String describe() {
            return "all but " + names;
        }
    }

    /** Runs last, as a test, so that it has a time limit and its failure is reported like any other. */
    public static final class Cleanup {
        @Test(timeout = 300_000)
        public void nothingIsLeftBehind() throws IOException {
            Admin admin = Client.SYNC.admin();
            Tables.dropAll(admin);
            assertArrayEquals(new TableName[0], admin.listTableNames(Pattern.compile(Tables.PREFIX + ".*")));
        }
    }
}
