import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.hbase.thrift.generated.*;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.thrift.TException;

/** The methods of Thrift 1 that happybase does not call. It leaves no table behind. */
public class First extends Transcript {
  static final ByteBuffer T = b("first");
  static final Map<ByteBuffer, ByteBuffer> NONE = Map.of();
  static Hbase.Client client;

  public static void main(String[] args) throws TException {
    client = new Hbase.Client(connect(args));
    show("server", client.getThriftServerType(), client.getClusterId());
    client.createTable(T, List.of(new ColumnDescriptor().setName(b("f:")), new ColumnDescriptor().setName(b("g"))));
    regions();
    reads();
    scanners();
    commands();
    deletes();
    client.disableTable(T);
    show("disabled", client.getTableNamesWithIsTableEnabled());
    client.deleteTable(T);
    System.out.println("done");
  }

  static Mutation put(String column, String value) {
    return new Mutation().setColumn(b(column)).setValue(b(value));
  }

  static Mutation delete(String column) {
    return new Mutation().setIsDelete(true).setColumn(b(column));
  }

  static void regions() throws TException {
    show("tables", client.getTableNamesWithIsTableEnabled(), client.getColumnDescriptors(T));
    TRegionInfo region = client.getRegionInfo(b("first,row,99999999999999"));
    show("region", region);
    client.compact(region.name);
    String name = Bytes.toString(region.getName());
    client.majorCompact(b(name.substring(name.length() - 33, name.length() - 1)));
    refused("compact nothing", () -> client.compact(b("missing")));
  }

  static void reads() throws TException {
    for (String row : List.of("a", "b1", "b2", "c")) {
      for (long time : new long[] {10, 20}) {
        client.mutateRowTs(T, b(row), List.of(put("f:x", "x" + time), put("f:y", "y"), put("g:z", "z")), time, NONE);
      }
    }
    client.mutateRow(T, b("d"), List.of(new Mutation().setColumn(b("f:empty"))), Map.of(b("note"), b("ignored")));
    client.mutateRow(T, b("e"), List.of(), null);
    client.mutateRowTs(T, b("a"), List.of(put("f:y", "hidden"), delete("f:y"), put("g:w", "w")), 30, NONE);
    show("get", client.get(T, b("a"), b("f:x"), NONE), client.get(T, b("a"), b("g"), null));
    show("get nothing", client.get(T, b("e"), b("f:x"), NONE), client.getRow(T, b("e"), NONE));
    show("getRow", client.getRow(T, b("a"), NONE), client.getRow(T, b("d"), NONE));
    show("getRowTs", client.getRowTs(T, b("a"), 20, NONE));
    show("getRows", client.getRows(T, list("c", "e", "a"), NONE), client.getRows(T, list(), NONE));
    show("getRowsTs", client.getRowsTs(T, list("c", "d"), 11, NONE));
    fails("no versions", () -> client.getVer(T, b("a"), b("f:x"), 0, NONE));
    fails("empty key", () -> client.mutateRow(T, b(""), List.of(put("f:x", "x")), NONE));
    fails("negative time", () -> client.mutateRowTs(T, b("a"), List.of(put("f:x", "x")), -5, NONE));
  }

  static void scanners() throws TException {
    int id = client.scannerOpenWithStop(T, b("b"), b("c"), list("f:x"), NONE);
    show("pages", client.scannerGetList(id, 0), client.scannerGet(id), client.scannerGetList(id, 9));
    show("after the end", client.scannerGet(id), client.scannerGet(id));
    client.scannerClose(id);
    fails("closed", () -> client.scannerGet(id));
    fails("closed twice", () -> client.scannerClose(id));
    int whole = client.scannerOpenWithScan(T, new TScan().setCacheBlocks(false).setSortColumns(true), null);
    show("whole", client.scannerGetList(whole, 1000));
    client.scannerClose(whole);
  }

  static void commands() throws TException {
    client.increment(new TIncrement(T, b("n"), b("f:n"), 5));
    client.incrementRows(List.of(new TIncrement(T, b("n"), b("f:n"), 2), new TIncrement(T, b("m"), b("g:"), -1),
        new TIncrement(T, b("n"), b("f:n"), 3)));
    show("counters", client.getRows(T, list("m", "n"), NONE));
    fails("count text", () -> client.increment(new TIncrement(T, b("a"), b("f:x"), 1)));
    show("append", client.append(new TAppend(T, b("c"), list("g:new", "f:x"), list("start", "+"))));
    refused("uneven append", () -> client.append(new TAppend(T, b("c"), list("f:x"), list())));
    for (String expected : new String[] {"other", null, null, "held"}) {
      ByteBuffer value = expected == null ? null : b(expected);
      show("check " + expected, client.checkAndPut(T, b("lock"), b("f:l"), value, put("f:l", "held"), NONE));
    }
    fails("check no family", () -> client.checkAndPut(T, b("lock"), b("x:l"), null, put("f:l", "held"), NONE));
  }

  static void deletes() throws TException {
    client.deleteAll(T, b("a"), b("f:x"), NONE);
    client.deleteAll(T, b("a"), b("g"), NONE);
    client.deleteAllTs(T, b("b1"), b("f:x"), 10, NONE);
    client.deleteAllTs(T, b("b1"), b("g"), 20, NONE);
    client.deleteAllRowTs(T, b("b2"), 10, NONE);
    client.deleteAllRow(T, b("c"), NONE);
    client.mutateRow(T, b("d"), List.of(delete("f")), NONE);
    show("left", client.getRows(T, list("a", "b1", "b2", "c", "d"), NONE));
    show("versions left", client.getVer(T, b("b1"), b("f"), 9, NONE), client.getVer(T, b("b2"), b("f"), 9, NONE));
  }
}
