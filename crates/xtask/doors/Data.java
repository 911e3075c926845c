import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.IOException;
import java.util.Arrays;
import java.util.Random;

/** What the tables hold: rows of ten 100-byte fields. */
final class Data {
    static final int FIELDS = 10;
    static final byte[] FAMILY = bytes("f");
    static final byte[][] QUALIFIERS = new byte[FIELDS][];
    static final byte[][] COLUMNS = new byte[FIELDS][];
    private static final byte[][] VALUES = new byte[10_007][100];

    static {
        for (int field = 0; field < FIELDS; field++) {
            QUALIFIERS[field] = bytes("field" + field);
            COLUMNS[field] = bytes("f:field" + field);
        }
        var random = new Random(1);
        for (byte[] value : VALUES) random.nextBytes(value);
    }

    private Data() {}

    static byte[] bytes(String text) {
        return text.getBytes(US_ASCII);
    }

    /** The table's split keys have the same form. */
    static String name(int row) {
        return "user" + (10_000_000 + row);
    }

    static byte[] key(int row) {
        return bytes(name(row));
    }

    static byte[] value(int row, int field) {
        return VALUES[(row * FIELDS + field) % VALUES.length];
    }

    /** Is shown an answer in order, and fails unless that is exactly the rows that were asked for. */
    static final class Check {
        private final int end;
        private int row;
        private int field;

        Check(int first, int count) {
            row = first;
            end = first + count;
        }

        void cell(byte[] column, byte[] value) throws IOException {
            boolean isRight =
                    field < FIELDS && Arrays.equals(column, COLUMNS[field]) && Arrays.equals(value, value(row, field));
            if (!isRight) throw new IOException("field " + field + " of " + name(row) + " is wrong");
            field++;
        }

        /** After the row's cells. */
        void row(byte[] key) throws IOException {
            if (field != FIELDS || !Arrays.equals(key, key(row))) throw new IOException(name(row) + " is wrong");
            row++;
            field = 0;
        }

        void end() throws IOException {
            if (row != end) throw new IOException("the answer ends before " + name(row) + ", not " + name(end));
        }
    }
}
