import static org.apache.hadoop.hbase.CompareOperator.EQUAL;
import static org.apache.hadoop.hbase.CompareOperator.NOT_EQUAL;

import java.util.ArrayList;
import java.util.List;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.apache.hadoop.hbase.CompareOperator;
import org.apache.hadoop.hbase.filter.BinaryComparator;
import org.apache.hadoop.hbase.filter.BinaryPrefixComparator;
import org.apache.hadoop.hbase.filter.BitComparator;
import org.apache.hadoop.hbase.filter.ByteArrayComparable;
import org.apache.hadoop.hbase.filter.ColumnPaginationFilter;
import org.apache.hadoop.hbase.filter.ColumnPrefixFilter;
import org.apache.hadoop.hbase.filter.ColumnRangeFilter;
import org.apache.hadoop.hbase.filter.ColumnValueFilter;
import org.apache.hadoop.hbase.filter.DependentColumnFilter;
import org.apache.hadoop.hbase.filter.FamilyFilter;
import org.apache.hadoop.hbase.filter.Filter;
import org.apache.hadoop.hbase.filter.FilterList;
import org.apache.hadoop.hbase.filter.FilterList.Operator;
import org.apache.hadoop.hbase.filter.FirstKeyOnlyFilter;
import org.apache.hadoop.hbase.filter.InclusiveStopFilter;
import org.apache.hadoop.hbase.filter.KeyOnlyFilter;
import org.apache.hadoop.hbase.filter.LongComparator;
import org.apache.hadoop.hbase.filter.MultiRowRangeFilter;
import org.apache.hadoop.hbase.filter.MultiRowRangeFilter.RowRange;
import org.apache.hadoop.hbase.filter.MultipleColumnPrefixFilter;
import org.apache.hadoop.hbase.filter.NullComparator;
import org.apache.hadoop.hbase.filter.PageFilter;
import org.apache.hadoop.hbase.filter.PrefixFilter;
import org.apache.hadoop.hbase.filter.QualifierFilter;
import org.apache.hadoop.hbase.filter.RandomRowFilter;
import org.apache.hadoop.hbase.filter.RegexStringComparator;
import org.apache.hadoop.hbase.filter.RowFilter;
import org.apache.hadoop.hbase.filter.SingleColumnValueExcludeFilter;
import org.apache.hadoop.hbase.filter.SingleColumnValueFilter;
import org.apache.hadoop.hbase.filter.SkipFilter;
import org.apache.hadoop.hbase.filter.SubstringComparator;
import org.apache.hadoop.hbase.filter.TimestampsFilter;
import org.apache.hadoop.hbase.filter.ValueFilter;
import org.apache.hadoop.hbase.filter.WhileMatchFilter;
import org.apache.hadoop.hbase.util.Bytes;

/** Random nested filters for {@link Differential}. */
final class RandomFilters extends Notation {
    private static final List<String> PATTERNS = List.of("a", "^a", "b$", "^.$", "a|q", "^[a-c]+$", "^$");

    private record Comparison(CompareOperator operator, ByteArrayComparable comparator, String text) {
        @Override
        public String toString() {
            return operator + " " + text;
        }
    }

    private final Dice dice;

    RandomFilters(Dice dice) {
        this.dice = dice;
    }

    /** A filter with at most this many levels of lists. */
    Described<Filter> filter(int depth) {
        if (depth == 0 || dice.oneIn(2)) {
            return leaf();
        }
        if (dice.oneIn(5)) {
            // HBase tells a wrapped filter neither the scan's direction nor, under a SkipFilter, the row's key,
            // and loses its seek hints.
            Described<Filter> inner = Stream.generate(() -> filter(depth - 1))
                    .filter(one -> !has(one.value(), part -> seeksRows(part) || part instanceof InclusiveStopFilter))
                    .filter(one -> !seeks(one.value()))
                    .findFirst()
                    .orElseThrow();
            return named(dice.oneIn(2) ? new SkipFilter(inner.value()) : new WhileMatchFilter(inner.value()), inner);
        }
        List<Described<Filter>> members = Stream.generate(() -> filter(depth - 1))
                // It seeks to another row, and HBase does not reset the list's other members for that row.
                .filter(member -> !seeksRows(member.value()))
                .limit(1 + dice.below(3))
                .toList();
        boolean all = dice.oneIn(2);
        Filter list = new FilterList(all ? Operator.MUST_PASS_ALL : Operator.MUST_PASS_ONE, Described.values(members));
        return Described.of(list, all ? "AND" : "OR", members.toArray());
    }

    /** Whether it tells the scanner which column or range to seek to. In a reversed scan, HBase then loses cells. */
    static boolean seeks(Filter whole) {
        return has(whole, filter -> filter instanceof MultiRowRangeFilter
                || (filter instanceof PrefixFilter start && text(start.getPrefix()).endsWith("\\xFF"))
                || filter instanceof ColumnPrefixFilter
                || filter instanceof MultipleColumnPrefixFilter
                || filter instanceof ColumnRangeFilter
                || (filter instanceof ColumnPaginationFilter page && page.getColumnOffset() != null));
    }

    private static boolean seeksRows(Filter filter) {
        return filter instanceof PrefixFilter || filter instanceof MultiRowRangeFilter;
    }

    static boolean has(Filter filter, Predicate<Filter> test) {
        return test.test(filter)
                || (filter instanceof FilterList list && list.getFilters().stream().anyMatch(one -> has(one, test)))
                || (filter instanceof SkipFilter skip && has(skip.getFilter(), test))
                || (filter instanceof WhileMatchFilter until && has(until.getFilter(), test));
    }

    private Described<Filter> leaf() {
        return switch (dice.below(21)) {
            // HBase compares a longer prefix with the bytes behind a row's key, of which the first is 1 here.
            case 0 -> onBytes(dice.key().replaceAll("(.)\\\\x00$", "$1"), PrefixFilter::new);
            case 1 -> onBytes(dice.key(), InclusiveStopFilter::new);
            case 2 -> onBytes(dice.qualifier(), ColumnPrefixFilter::new);
            case 3 -> comparing(dice.key(), RowFilter::new);
            case 4 -> comparing(dice.family(), FamilyFilter::new);
            case 5 -> comparing(dice.qualifier(), QualifierFilter::new);
            case 6 -> comparing(dice.value(), ValueFilter::new);
            case 7 -> named(new FirstKeyOnlyFilter());
            case 8 -> {
                int rows = 1 + dice.below(3);
                yield named(new PageFilter(rows), rows);
            }
            case 9 -> {
                boolean lengths = dice.oneIn(2);
                yield named(new KeyOnlyFilter(lengths), "lengthAsValue=" + lengths);
            }
            case 10 -> {
                // Given q and qa, HBase misses qb.
                List<String> drawn = dice.some(3, dice::qualifier);
                List<String> prefixes = drawn.stream()
                        .filter(prefix -> drawn.stream().noneMatch(own -> !own.equals(prefix) && prefix.startsWith(own)))
                        .toList();
                byte[][] operands = prefixes.stream().map(Notation::bytes).toArray(byte[][]::new);
                yield named(new MultipleColumnPrefixFilter(operands),
                        prefixes.stream().map(RandomFilters::quoted).toArray());
            }
            case 11 -> {
                // With seek hints, HBase jumps over delete markers and returns deleted cells until it flushes.
                List<Long> timestamps = dice.some(4, dice::timestamp);
                yield named(new TimestampsFilter(timestamps, false), timestamps.toArray());
            }
            case 12 -> columnRange();
            case 13 -> pagination();
            case 14 -> rowRanges();
            case 15 -> {
                String family = dice.family();
                String qualifier = dice.qualifier();
                Comparison test = comparison(dice.value());
                yield named(new ColumnValueFilter(bytes(family), bytes(qualifier), test.operator(), test.comparator()),
                        family + ":" + qualifier, test);
            }
            case 16 -> dependent();
            case 17 -> {
                int chance = dice.below(2);
                yield named(new RandomRowFilter(chance), chance);
            }
            default -> columnValue();
        };
    }

    private static Described<Filter> named(Filter filter, Object... arguments) {
        return Described.of(filter, filter.getClass().getSimpleName().replace("Filter", ""), arguments);
    }

    private static String quoted(String operand) {
        return operand == null ? "open" : "'" + operand + "'";
    }

    private static Described<Filter> onBytes(String operand, Function<byte[], Filter> constructor) {
        return named(constructor.apply(bytes(operand)), quoted(operand));
    }

    private Described<Filter> comparing(
            String operand, BiFunction<CompareOperator, ByteArrayComparable, Filter> constructor) {
        Comparison comparison = comparison(operand);
        return named(constructor.apply(comparison.operator(), comparison.comparator()), comparison);
    }

    private Comparison comparison(String operand) {
        CompareOperator equality = dice.oneIn(2) ? EQUAL : NOT_EQUAL;
        return switch (dice.below(10)) {
            case 0 -> new Comparison(equality, new NullComparator(), "null");
            case 1 -> {
                String part = dice.pick(List.of("a", "B", "ab", "q"));
                yield new Comparison(equality, new SubstringComparator(part), "substring " + quoted(part));
            }
            case 2 -> {
                String pattern = dice.pick(PATTERNS);
                yield new Comparison(equality, new RegexStringComparator(pattern), "regex " + quoted(pattern));
            }
            case 5 -> {
                BitComparator.BitwiseOp operator = dice.pick(List.of(BitComparator.BitwiseOp.values()));
                yield new Comparison(equality, new BitComparator(bytes(operand), operator), operator + " " + quoted(operand));
            }
            case 3, 4 ->
                new Comparison(
                        dice.operator(), new BinaryPrefixComparator(bytes(operand)), "prefix " + quoted(operand));
            default -> new Comparison(dice.operator(), new BinaryComparator(bytes(operand)), quoted(operand));
        };
    }

    private Described<Filter> rowRanges() {
        List<byte[]> edges = Stream.generate(dice::key).distinct().limit(2 + 2 * dice.below(3))
                .map(Notation::bytes).sorted(Bytes.BYTES_COMPARATOR).toList();
        List<RowRange> ranges = new ArrayList<>();
        for (int at = 0; at < edges.size(); at += 2) {
            ranges.add(new RowRange(edges.get(at), dice.oneIn(2), edges.get(at + 1), dice.oneIn(2)));
        }
        return named(new MultiRowRangeFilter(ranges), join(ranges, range ->
                (range.isStartRowInclusive() ? "[" : "(") + text(range.getStartRow()) + ","
                        + text(range.getStopRow()) + (range.isStopRowInclusive() ? "]" : ")")));
    }

    private Described<Filter> dependent() {
        byte[] family = bytes(dice.family());
        byte[] qualifier = bytes(dice.qualifier());
        boolean drop = dice.oneIn(2);
        Comparison test = dice.oneIn(2) ? comparison(dice.value()) : new Comparison(CompareOperator.NO_OP, null, "");
        return named(new DependentColumnFilter(family, qualifier, drop, test.operator(), test.comparator()),
                text(family) + ":" + text(qualifier), "drop=" + drop, test);
    }

    private Described<Filter> columnRange() {
        String low = dice.oneIn(4) ? null : dice.qualifier();
        String high = dice.oneIn(4) ? null : dice.qualifier();
        boolean withLow = dice.oneIn(2);
        boolean withHigh = dice.oneIn(2);
        Filter filter =
                new ColumnRangeFilter(
                        low == null ? null : bytes(low), withLow, high == null ? null : bytes(high), withHigh);
        return named(filter, quoted(low), "inclusive=" + withLow, quoted(high), "inclusive=" + withHigh);
    }

    private Described<Filter> pagination() {
        int limit = 1 + dice.below(4);
        if (dice.oneIn(3)) {
            String from = dice.qualifier();
            return named(new ColumnPaginationFilter(limit, bytes(from)), "limit=" + limit, "from=" + quoted(from));
        }
        int offset = dice.below(4);
        return named(new ColumnPaginationFilter(limit, offset), "limit=" + limit, "offset=" + offset);
    }

    private Described<Filter> columnValue() {
        String family = dice.family();
        String qualifier = dice.qualifier();
        long number = dice.number();
        Comparison test = qualifier.equals(Dice.NUMBER)
                ? new Comparison(dice.operator(), new LongComparator(number), "long " + number)
                : comparison(dice.value());
        SingleColumnValueFilter filter = dice.oneIn(3)
                ? new SingleColumnValueExcludeFilter(
                        bytes(family), bytes(qualifier), test.operator(), test.comparator())
                : new SingleColumnValueFilter(bytes(family), bytes(qualifier), test.operator(), test.comparator());
        filter.setFilterIfMissing(dice.oneIn(2));
        filter.setLatestVersionOnly(!dice.oneIn(3));
        return named(
                filter,
                family + ":" + qualifier,
                test,
                "filterIfMissing=" + filter.getFilterIfMissing(),
                "latestOnly=" + filter.getLatestVersionOnly());
    }
}
