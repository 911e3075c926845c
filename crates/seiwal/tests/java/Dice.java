import static org.apache.hadoop.hbase.CompareOperator.EQUAL;
import static org.apache.hadoop.hbase.CompareOperator.GREATER;
import static org.apache.hadoop.hbase.CompareOperator.GREATER_OR_EQUAL;
import static org.apache.hadoop.hbase.CompareOperator.LESS;
import static org.apache.hadoop.hbase.CompareOperator.LESS_OR_EQUAL;
import static org.apache.hadoop.hbase.CompareOperator.NOT_EQUAL;

import java.util.List;
import java.util.Random;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.apache.hadoop.hbase.CompareOperator;
import org.apache.hadoop.hbase.io.TimeRange;
import org.apache.hadoop.hbase.util.Bytes;

/** Seeded choices from the small key space of {@link Differential}. */
final class Dice extends Notation {
    static final String SPLITS = "b c\\x00 cc d \\xFF";
    static final List<String> FAMILIES = List.of("a", "b", "c");

    /** The one family that keeps deleted cells. */
    static final String KEEPS_DELETED = "b";

    /** The one qualifier whose values are always eight bytes wide, as a LongComparator needs. */
    static final String NUMBER = "n";

    /** None lies in the region from {@code cc} to {@code d}. */
    private static final List<String> ROWS =
            words("\\x00 a aa ab b b\\x00 ba b\\xFF c c\\x00 ca d da \\xFF \\xFF\\xFF").toList();
    private static final List<String> GAPS = words("\\x00\\x00 ac bb cc cd e").toList();

    /**
     * None is empty. Such a cell sorts among its family's delete markers, and a filter that seeks onward from it makes
     * HBase miss the rest of them and return deleted cells until the next flush.
     */
    private static final List<String> QUALIFIERS = List.of("\\x00", NUMBER, "q", "qa", "qb", "r", "\\xFF");
    private static final List<String> VALUES = List.of("", "\\x00", "a", "ab", "AB", "b", "bab", "c");

    /** Timestamps come from a window this wide, which slides so that old deletes do not hide every new put. */
    private static final int WINDOW = 8;

    private final Random random;
    private long oldestTimestamp = 1;

    Dice(long seed) {
        random = new Random(seed);
    }

    void slideWindow() {
        oldestTimestamp++;
    }

    int below(int bound) {
        return random.nextInt(bound);
    }

    boolean oneIn(int odds) {
        return below(odds) == 0;
    }

    <T> T pick(List<T> choices) {
        return choices.get(below(choices.size()));
    }

    /** Between one and {@code most} distinct draws. */
    <T> List<T> some(int most, Supplier<T> draw) {
        return Stream.generate(draw).limit(1 + below(most)).distinct().toList();
    }

    String row() {
        return pick(ROWS);
    }

    /** A row, or a key that no row has. */
    String key() {
        return oneIn(4) ? pick(GAPS) : row();
    }

    String family() {
        return pick(FAMILIES);
    }

    String qualifier() {
        return pick(QUALIFIERS);
    }

    String value() {
        return pick(VALUES);
    }

    long number() {
        return below(5) - 2;
    }

    byte[] valueFor(String qualifier) {
        return qualifier.equals(NUMBER) ? Bytes.toBytes(number()) : bytes(value());
    }

    long timestamp() {
        return oldestTimestamp + below(WINDOW);
    }

    /** A timestamp from the older half of the window, for deletes that reach all the way back. */
    long earlyTimestamp() {
        return oldestTimestamp + below(WINDOW / 2);
    }

    TimeRange timeRange() {
        long from = oneIn(3) ? 0 : earlyTimestamp();
        return TimeRange.between(from, Math.max(from, timestamp()) + below(3));
    }

    static String span(TimeRange range) {
        return "[" + range.getMin() + "," + range.getMax() + ")";
    }

    /** Any operator but NO_OP. */
    CompareOperator operator() {
        return pick(List.of(LESS, LESS_OR_EQUAL, EQUAL, NOT_EQUAL, GREATER_OR_EQUAL, GREATER));
    }
}
