import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.hadoop.hbase.thrift.generated.BatchMutation;
import org.apache.hadoop.hbase.thrift.generated.Hbase;
import org.apache.hadoop.hbase.thrift.generated.Mutation;
import org.apache.hadoop.hbase.thrift.generated.TRowResult;
import org.apache.hadoop.hbase.thrift.generated.TScan;
import org.apache.thrift.TBaseHelper;
import org.apache.thrift.protocol.TProtocol;

/** A scan is three calls: open, read and close. */
final class Thrift1Door implements Door {
    private final Hbase.Client client;

    Thrift1Door(TProtocol protocol) {
        client = new Hbase.Client(protocol);
    }

    @Override
    public void get(String table, int row) throws Exception {
        check(client.getRow(wrap(table), wrap(Data.name(row)), Map.of()), row, 1);
    }

    @Override
    public void put(String table, int[] rows) throws Exception {
        var batch = new ArrayList<BatchMutation>();
        for (int row : rows) {
            var cells = new ArrayList<Mutation>();
            for (int field = 0; field < Data.FIELDS; field++) {
                cells.add(new Mutation().setColumn(Data.COLUMNS[field]).setValue(Data.value(row, field)));
            }
            batch.add(new BatchMutation(wrap(Data.name(row)), cells));
        }
        if (rows.length == 1) client.mutateRow(wrap(table), batch.get(0).row, batch.get(0).mutations, Map.of());
        else client.mutateRows(wrap(table), batch, Map.of());
    }

    @Override
    public void scan(String table, int first, int count) throws Exception {
        var scan = new TScan().setStartRow(Data.key(first)).setStopRow(Data.key(first + count)).setCaching(count + 1);
        int scanner = client.scannerOpenWithScan(wrap(table), scan, Map.of());
        check(client.scannerGetList(scanner, count), first, count);
        client.scannerClose(scanner);
    }

    private static void check(List<TRowResult> rows, int first, int count) throws Exception {
        var check = new Data.Check(first, count);
        for (var row : rows) {
            for (var cell : new TreeMap<>(row.columns).entrySet()) {
                check.cell(TBaseHelper.byteBufferToByteArray(cell.getKey()), cell.getValue().getValue());
            }
            check.row(row.getRow());
        }
        check.end();
    }

    static ByteBuffer wrap(String text) {
        return ByteBuffer.wrap(Data.bytes(text));
    }
}
