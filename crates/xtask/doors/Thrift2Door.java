import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.thrift2.generated.TColumnValue;
import org.apache.hadoop.hbase.thrift2.generated.TGet;
import org.apache.hadoop.hbase.thrift2.generated.THBaseService;
import org.apache.hadoop.hbase.thrift2.generated.TPut;
import org.apache.hadoop.hbase.thrift2.generated.TResult;
import org.apache.hadoop.hbase.thrift2.generated.TScan;
import org.apache.thrift.protocol.TProtocol;

final class Thrift2Door implements Door {
    private final THBaseService.Client client;

    Thrift2Door(TProtocol protocol) {
        client = new THBaseService.Client(protocol);
    }

    @Override
    public void get(String table, int row) throws Exception {
        check(List.of(client.get(Thrift1Door.wrap(table), new TGet().setRow(Data.key(row)))), row, 1);
    }

    @Override
    public void put(String table, int[] rows) throws Exception {
        var batch = new ArrayList<TPut>();
        for (int row : rows) {
            var put = new TPut().setRow(Data.key(row));
            for (int field = 0; field < Data.FIELDS; field++) {
                var cell = new TColumnValue().setFamily(Data.FAMILY).setQualifier(Data.QUALIFIERS[field]);
                put.addToColumnValues(cell.setValue(Data.value(row, field)));
            }
            batch.add(put);
        }
        if (rows.length == 1) client.put(Thrift1Door.wrap(table), batch.get(0));
        else client.putMultiple(Thrift1Door.wrap(table), batch);
    }

    @Override
    public void scan(String table, int first, int count) throws Exception {
        var scan = new TScan().setStartRow(Data.key(first)).setStopRow(Data.key(first + count)).setCaching(count + 1);
        check(client.getScannerResults(Thrift1Door.wrap(table), scan, count), first, count);
    }

    private static void check(List<TResult> rows, int first, int count) throws Exception {
        var check = new Data.Check(first, count);
        for (var row : rows) {
            for (var cell : row.columnValues) {
                check.cell(CellUtil.makeColumn(cell.getFamily(), cell.getQualifier()), cell.getValue());
            }
            check.row(row.getRow());
        }
        check.end();
    }
}
