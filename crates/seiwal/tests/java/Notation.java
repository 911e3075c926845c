import java.util.Collection;
import java.util.List;
import java.util.function.Function;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.HConstants;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * Cells as text, for writing them and for saying what a read should return. A cell is
 * {@code family:qualifier@timestamp=value}, where the timestamp is optional and any byte may be written as
 * {@code \xNN}. Spaces separate cells. The default package has no static imports, so users extend this class.
 */
abstract class Notation {
    private static final Pattern CELL = Pattern.compile("([^:]+):([^@=]*)(?:@(\\d+))?=(.*)");

    static byte[] bytes(String text) {
        return Bytes.toBytesBinary(text);
    }

    static byte[][] keys(String spaced) {
        return words(spaced).map(Notation::bytes).toArray(byte[][]::new);
    }

    static String text(byte[] bytes) {
        return Bytes.toStringBinary(bytes);
    }

    static Stream<String> words(String spaced) {
        return Stream.of(spaced.split(" ")).filter(word -> !word.isEmpty());
    }

    static Put put(byte[] row, String cells) {
        Put put = new Put(row);
        words(cells).forEach(cell -> {
            Matcher parts = CELL.matcher(cell);
            if (!parts.matches()) {
                throw new IllegalArgumentException("not a cell: " + cell);
            }
            long timestamp = parts.group(3) == null ? HConstants.LATEST_TIMESTAMP : Long.parseLong(parts.group(3));
            put.addColumn(bytes(parts.group(1)), bytes(parts.group(2)), timestamp, bytes(parts.group(4)));
        });
        return put;
    }

    static Put put(String row, String cells) {
        return put(bytes(row), cells);
    }

    /** The cells without their timestamps. */
    static String values(Result result) {
        return join(cells(result), cell -> column(cell) + "=" + text(CellUtil.cloneValue(cell)));
    }

    /** The cells with their timestamps. A delete marker has its type in place of a value. */
    static String versions(Result result) {
        return join(cells(result), cell ->
                version(cell) + (CellUtil.isDelete(cell) ? "!" + cell.getType() : "=" + text(CellUtil.cloneValue(cell))));
    }

    static String version(Cell cell) {
        return column(cell) + "@" + cell.getTimestamp();
    }

    static String rowKeys(List<Result> results) {
        return join(results, result -> text(result.getRow()));
    }

    /** Each result as {@code row[cells]}, with the cells in the given form. */
    static String rows(List<Result> results, Function<Result, String> form) {
        return join(results, result -> text(result.getRow()) + "[" + form.apply(result) + "]");
    }

    static <T> String join(Collection<T> items, Function<T, String> form) {
        return items.stream().map(form).collect(Collectors.joining(" "));
    }

    static List<Cell> cells(Result result) {
        return result.isEmpty() ? List.of() : result.listCells();
    }

    private static String column(Cell cell) {
        return text(CellUtil.cloneFamily(cell)) + ":" + text(CellUtil.cloneQualifier(cell));
    }
}
