import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.hbase.filter.ColumnPrefixFilter;
import org.apache.hadoop.hbase.thrift2.ThriftUtilities;
import org.apache.hadoop.hbase.thrift2.generated.*;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.thrift.TException;

/** Thrift 2's reads and writes, and then {@link SecondAdmin}. It leaves no table behind. */
public class Second extends Transcript {
  static final ByteBuffer T = b("second");
  static final ByteBuffer F = b("f");
  static THBaseService.Client client;

  public static void main(String[] args) throws Exception {
    client = new THBaseService.Client(connect(args));
    show("server", client.getThriftServerType(), client.getClusterId());
    TTableDescriptor table = new TTableDescriptor(new TTableName(T));
    list("f", "g").forEach(name -> table.addToColumns(new TColumnFamilyDescriptor(name).setMaxVersions(5)));
    client.createTable(table, list("c", "e"));
    for (long time : new long[] {10, 20, 30}) {
      client.putMultiple(T, List.of("a", "b", "c", "d", "e", "f", "g").stream()
          .map(row -> put(row, cell("f", "x", row + time), cell("f", "y", "y"), cell("g", "", "z")).setTimestamp(time))
          .toList());
    }
    gets();
    scans();
    commands();
    conditions();
    deletes();
    client.disableTable(table.tableName);
    client.deleteTable(table.tableName);
    SecondAdmin.run(client);
    System.out.println("done");
  }

  static TColumnValue cell(String family, String qualifier, String value) {
    return new TColumnValue(b(family), b(qualifier), b(value));
  }

  static TPut put(String row, TColumnValue... cells) {
    return new TPut(b(row), List.of(cells));
  }

  static TColumn column(String qualifier) {
    return new TColumn(F).setQualifier(b(qualifier));
  }

  static TGet get(String row) {
    return new TGet(b(row));
  }

  static void gets() throws Exception {
    byte[] filter = ThriftUtilities.filterFromHBase(new ColumnPrefixFilter(Bytes.toBytes("y")));
    List<TGet> gets = List.of(get("a"), get("none"), get("b").setMaxVersions(2), get("c").setTimestamp(20),
        get("d").setTimeRange(new TTimeRange(10, 30)).setMaxVersions(9).setColumns(List.of(column("x"))),
        get("d").setTimestamp(10).setTimeRange(new TTimeRange(20, 40)),
        get("e").setColumns(List.of(new TColumn(b("g")), column("y").setTimestamp(10))),
        get("f").setFilterString(b("ValueFilter(=, 'binary:f30')")),
        get("f").setFilterString(b("KeyOnlyFilter()")).setFilterBytes(filter),
        get("g").setStoreLimit(1).setStoreOffset(1), get("g").setStoreLimit(-1).setCacheBlocks(false),
        get("g").setConsistency(TConsistency.TIMELINE).setTargetReplicaId(0), get("a").setTimestamp(11));
    for (TGet get : gets) {
      show("get", get, client.get(T, get), client.exists(T, get));
    }
    show("many", client.getMultiple(T, gets), client.existsAll(T, gets), client.getMultiple(T, List.of()));
    fails("no table", () -> client.get(b("missing"), get("a")));
    fails("no family", () -> client.getMultiple(T, List.of(get("a"), get("a").setColumns(List.of(new TColumn(T))))));
    fails("no versions", () -> client.get(T, get("a").setMaxVersions(0)));
    refused("backward times", () -> client.get(T, get("a").setTimeRange(new TTimeRange(2, 1))));
    refused("empty key", () -> client.get(T, get("")));
  }

  static void scans() throws TException {
    for (TScan scan : List.of(new TScan(), new TScan().setStartRow(b("b")).setStopRow(b("e")).setCaching(1),
        new TScan().setStartRow(b("c")).setStopRow(b("c")), new TScan().setReversed(true).setStartRow(b("e")),
        new TScan().setLimit(3).setReadType(TReadType.STREAM).setColumns(List.of(column("x"))).setMaxVersions(2),
        new TScan().setStopRow(b("c")).setBatchSize(2), new TScan().setStopRow(b("c")).setBatchSize(2).setLimit(1),
        new TScan().setLimit(1).setTimeRange(new TTimeRange(0, 30))
            .setColFamTimeRangeMap(Map.of(b("g"), new TTimeRange(0, 20))),
        new TScan().setFilterString(b("RowFilter(>, 'binary:e') AND FirstKeyOnlyFilter()")).setBatchSize(-1))) {
      int id = client.openScanner(T, scan);
      show("scan", scan, client.getScannerRows(id, 2), client.getScannerRows(id, 99), client.getScannerRows(id, 1));
      client.closeScanner(id);
      show("at once", client.getScannerResults(T, scan, 3));
    }
    client.closeScanner(-1);
    fails("no scanner", () -> client.getScannerRows(-1, 1));
    fails("scan of no table", () -> client.getScannerResults(b("missing"), new TScan(), 1));
  }

  static void commands() throws TException {
    client.put(T, put("p", cell("f", "own", "1").setTimestamp(7), cell("f", "now", "2"))
        .setDurability(TDurability.SKIP_WAL));
    client.put(T, put("p", cell("g", "expired", "3").setTimestamp(7))
        .setAttributes(Map.of(b("_ttl"), ByteBuffer.wrap(Bytes.toBytes(1000L)))));
    show("put", client.get(T, get("p")));
    TIncrement increment = new TIncrement(b("n"),
        List.of(new TColumnIncrement(b("g"), b("one")), new TColumnIncrement(F, b("ten")).setAmount(-10)));
    show("increment", client.increment(T, increment), client.increment(T, increment));
    show("quiet increment", client.increment(T, increment.setReturnResults(false)), client.get(T, get("n")));
    TAppend append = new TAppend(b("p"), List.of(cell("f", "own", "+"), cell("f", "new", "n")));
    show("append", client.append(T, append), client.append(T, append.setReturnResults(false)), client.get(T, get("p")));
    client.mutateRow(T, new TRowMutations(b("p"), List.of(TMutation.put(put("p", cell("g", "q", "v"))),
        TMutation.deleteSingle(new TDelete(b("p")).setColumns(List.of(column("own"), column("new")))))));
    show("mutateRow", client.get(T, get("p")));
    fails("two rows",
        () -> client.mutateRow(T, new TRowMutations(b("p"), List.of(TMutation.put(put("q", cell("f", "q", "v")))))));
    fails("half a batch",
        () -> client.putMultiple(T, List.of(put("h1", cell("none", "q", "v")), put("h2", cell("f", "q", "v")))));
    show("its other half", client.existsAll(T, List.of(get("h1"), get("h2"))));
    refused("no columns", () -> client.put(T, put("p")));
  }

  static void conditions() throws TException {
    TPut take = put("lock", cell("f", "l", "m"));
    for (ByteBuffer value : new ByteBuffer[] {b("m"), null, null, b("m")}) {
      show("checkAndPut", value, client.checkAndPut(T, b("lock"), F, b("l"), value, take));
    }
    TRowMutations mark = new TRowMutations(b("lock"), List.of(TMutation.put(put("lock", cell("g", "seen", "")))));
    for (TCompareOp operator : List.of(TCompareOp.values()).subList(0, 6)) {
      for (ByteBuffer value : list("a", "m", "z")) {
        show("checkAndMutate", operator, value, client.checkAndMutate(T, b("lock"), F, b("l"), operator, value, mark));
      }
    }
    for (ByteBuffer value : new ByteBuffer[] {null, b("x"), b("m")}) {
      show("checkAndDelete", value, client.checkAndDelete(T, b("lock"), F, b("l"), value, new TDelete(b("lock"))));
    }
    show("unlocked", client.exists(T, get("lock")));
    fails("another row", () -> client.checkAndPut(T, b("other"), F, b("l"), null, take));
  }

  static TDelete delete(String row, TDeleteType type, TColumn column) {
    return new TDelete(b(row)).setDeleteType(type).setColumns(List.of(column));
  }

  static void deletes() throws TException {
    client.deleteSingle(T, new TDelete(b("a")).setTimestamp(20));
    client.deleteSingle(T, delete("b", TDeleteType.DELETE_COLUMN, column("x")));
    show("deleteMultiple", client.deleteMultiple(T, List.of(
        delete("b", TDeleteType.DELETE_COLUMN, column("y").setTimestamp(20)),
        delete("c", TDeleteType.DELETE_COLUMNS, column("x").setTimestamp(20)),
        delete("c", TDeleteType.DELETE_COLUMNS, column("y")).setTimestamp(10),
        delete("d", TDeleteType.DELETE_FAMILY, column("x").setTimestamp(10)),
        delete("d", TDeleteType.DELETE_FAMILY, new TColumn(b("g"))),
        delete("e", TDeleteType.DELETE_FAMILY_VERSION, new TColumn(F).setTimestamp(20)),
        delete("f", TDeleteType.DELETE_COLUMNS, new TColumn(F)), new TDelete(b("g")))));
    for (TResult row : client.getScannerResults(T, new TScan().setStopRow(b("h")).setMaxVersions(9), 99)) {
      show("left", row);
    }
    refused("no timestamp", () -> client.deleteSingle(T, delete("a", TDeleteType.DELETE_FAMILY_VERSION, column("x"))));
  }
}
