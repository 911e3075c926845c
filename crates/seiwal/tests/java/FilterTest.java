import static org.junit.Assert.assertEquals;

import java.io.IOException;
import java.util.List;
import org.apache.hadoop.hbase.CompareOperator;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.filter.BinaryComparator;
import org.apache.hadoop.hbase.filter.ByteArrayComparable;
import org.apache.hadoop.hbase.filter.ColumnPrefixFilter;
import org.apache.hadoop.hbase.filter.Filter;
import org.apache.hadoop.hbase.filter.PrefixFilter;
import org.apache.hadoop.hbase.filter.SingleColumnValueFilter;
import org.apache.hadoop.hbase.util.Bytes;

/** The table that the filter tests read, in two regions. */
public abstract class FilterTest extends ClientTest {
    static final byte[] AGE = bytes("age");
    static final byte[] NAME = bytes("name");

    private static final Fixture FIXTURE = new Fixture(
            "c",
            List.of(
                    put("a1", "a:name=Ann").addColumn(B, AGE, Bytes.toBytes(30L)),
                    put("a2", "a:name=Bob").addColumn(B, AGE, Bytes.toBytes(-5L)),
                    put("b1", "a:name=Joanna"),
                    put("c1", "a:note=").addColumn(B, AGE, Bytes.toBytes(41L)),
                    put("c2", "a:name=Cy v:q@1=old v:q@2=mid v:q@3=new v:r@2=other"),
                    put("w", "a:c=1 a:ca=2 a:cb=3 a:d=4 a:e=5 b:c=6 b:f=7")),
            Tables.family("a"),
            Tables.family("b"),
            Tables.family("v").setMaxVersions(3));

    @Override
    Fixture fixture() {
        return FIXTURE;
    }

    static BinaryComparator binary(String operand) {
        return new BinaryComparator(bytes(operand));
    }

    static Filter prefix(String prefix) {
        return new PrefixFilter(bytes(prefix));
    }

    static Filter columnPrefix(String prefix) {
        return new ColumnPrefixFilter(bytes(prefix));
    }

    /** Passes the rows that have the column, with a matching value. */
    static SingleColumnValueFilter having(
            byte[] family, byte[] qualifier, CompareOperator operator, ByteArrayComparable comparator) {
        SingleColumnValueFilter filter = new SingleColumnValueFilter(family, qualifier, operator, comparator);
        filter.setFilterIfMissing(true);
        return filter;
    }

    void assertRows(String expected, Filter filter) throws IOException {
        assertEquals(expected, rowKeys(scan(new Scan().setFilter(filter))));
    }

    /** HBase cannot reverse a scan that loads some families on demand, as it does by default. */
    void assertRowsReversed(String expected, Filter filter) throws IOException {
        Scan scan = new Scan().setReversed(true).setLoadColumnFamiliesOnDemand(false).setFilter(filter);
        assertEquals(expected, rowKeys(scan(scan)));
    }

    void assertScan(String expected, Filter filter) throws IOException {
        assertEquals(expected, rows(scan(new Scan().setFilter(filter)), Notation::values));
    }

    /** Reads one row through the filter, by a get and by a scan. */
    void assertCells(String expected, String key, int versions, Filter filter) throws IOException {
        Get get = new Get(bytes(key)).readVersions(versions).setFilter(filter);
        assertEquals("get", expected, values(table.get(get)));
        assertEquals("scan", expected, join(scan(new Scan(get)), Notation::values));
    }

    void assertCells(String expected, String key, Filter filter) throws IOException {
        assertCells(expected, key, 1, filter);
    }
}
