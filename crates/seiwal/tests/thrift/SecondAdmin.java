import java.util.List;
import java.util.Map;
import org.apache.hadoop.hbase.thrift2.generated.*;
import org.apache.thrift.TException;

/** Thrift 2's calls about namespaces, tables, families and regions. */
class SecondAdmin extends Transcript {
  static final TTableName NAME = new TTableName(b("t")).setNs(b("space"));
  static final TTableName MISSING = new TTableName(b("missing"));

  static void run(THBaseService.Client client) throws TException {
    TNamespaceDescriptor space = new TNamespaceDescriptor("space").setConfiguration(Map.of("owner", "ada"));
    client.createNamespace(space);
    fails("namespace twice", () -> client.createNamespace(space));
    show("namespace", client.getNamespaceDescriptor("space"), client.listNamespaces());
    client.modifyNamespace(space.setConfiguration(Map.of("team", "core")));
    show("namespaces", client.listNamespaceDescriptors());
    fails("no namespace", () -> client.getNamespaceDescriptor("missing"));
    schemas(client);
    regions(client);
    fails("namespace in use", () -> client.deleteNamespace("space"));
    states(client);
    client.deleteNamespace("space");
  }

  static void schemas(THBaseService.Client client) throws TException {
    TColumnFamilyDescriptor full = new TColumnFamilyDescriptor(b("full")).setBlockSize(8192)
        .setBloomnFilterType(TBloomFilterType.ROWCOL).setCompressionType(TCompressionAlgorithm.GZ)
        .setDfsReplication((short) 1).setDataBlockEncoding(TDataBlockEncoding.ROW_INDEX_V1)
        .setKeepDeletedCells(TKeepDeletedCells.FALSE).setMaxVersions(4).setMinVersions(1).setScope(0)
        .setTimeToLive(600).setBlockCacheEnabled(false).setCacheBloomsOnWrite(true).setCacheDataOnWrite(true)
        .setCacheIndexesOnWrite(true).setCompressTags(false).setEvictBlocksOnClose(true).setInMemory(true)
        .setAttributes(Map.of(b("VERSIONS"), b("2"), b("note"), b("kept"))).setConfiguration(Map.of("key", "value"));
    TTableDescriptor table = new TTableDescriptor(NAME).setDurability(TDurability.FSYNC_WAL)
        .setAttributes(Map.of(b("owner"), b("ada"))).setColumns(List.of(full, new TColumnFamilyDescriptor(b("bare"))));
    client.createTable(table, list("m", "d"));
    fails("table twice", () -> client.createTable(table, null));
    refused("equal splits", () -> client.createTable(table.deepCopy().setTableName(MISSING), list("a", "a")));
    show("created", client.getTableDescriptor(NAME));
    client.addColumnFamily(NAME, new TColumnFamilyDescriptor(b("added")).setAttributes(Map.of(b("TTL"), b("77"))));
    fails("family twice", () -> client.addColumnFamily(NAME, full));
    client.modifyColumnFamily(NAME, new TColumnFamilyDescriptor(b("bare")).setMaxVersions(9));
    client.deleteColumnFamily(NAME, b("full"));
    fails("no family", () -> client.deleteColumnFamily(NAME, b("full")));
    TTableDescriptor changed = client.getTableDescriptor(NAME);
    show("changed", changed);
    changed.putToAttributes(b("MAX_FILESIZE"), b("1073741824"));
    client.modifyTable(changed.setColumns(changed.columns.subList(0, 1)));
    show("modified", client.getTableDescriptors(List.of(NAME, MISSING)));
    show("descriptors", client.getTableDescriptorsByNamespace("space").size(),
        client.getTableDescriptorsByPattern("space:.*", false).size(),
        client.getTableDescriptorsByPattern("other.*", false).size());
    show("names", client.getTableNamesByNamespace("space"), client.getTableNamesByPattern(null, false),
        client.getTableNamesByPattern("hbase:meta", true), client.getTableNamesByPattern("hbase:meta", false));
    fails("no table", () -> client.getTableDescriptor(MISSING));
  }

  /** HBase's gateway forgets to give a region's id. */
  static THRegionLocation withoutId(THRegionLocation location) {
    return location.setRegionInfo(location.regionInfo.setRegionId(0));
  }

  static void regions(THBaseService.Client client) throws TException {
    show("regions", client.getAllRegionLocations(b("space:t")).stream().map(SecondAdmin::withoutId).toList());
    for (String row : List.of("a", "d", "z")) {
      show("region of " + row, withoutId(client.getRegionLocation(b("space:t"), b(row), true)));
    }
    fails("region of no table", () -> client.getRegionLocation(b("missing"), b("a"), true));
    show("splits", client.isTableAvailableWithSplit(NAME, list("d", "m")),
        client.isTableAvailableWithSplit(NAME, list("d")), client.isTableAvailableWithSplit(NAME, list("d", "e")),
        client.isTableAvailableWithSplit(NAME, null));
  }

  static void states(THBaseService.Client client) throws TException {
    show("missing", client.tableExists(MISSING), client.isTableAvailable(MISSING));
    fails("state of no table", () -> client.isTableDisabled(MISSING));
    fails("truncate enabled", () -> client.truncateTable(NAME, true));
    for (boolean keepsSplits : new boolean[] {true, false}) {
      client.put(b("space:t"), Second.put("r", Second.cell("added", "q", "v")));
      client.disableTable(NAME);
      client.truncateTable(NAME, keepsSplits);
      show("truncated", client.exists(b("space:t"), Second.get("r")),
          client.getAllRegionLocations(b("space:t")).size());
    }
    client.disableTable(NAME);
    show("disabled", client.tableExists(NAME), client.isTableEnabled(NAME), client.isTableDisabled(NAME),
        client.isTableAvailable(NAME));
    client.enableTable(NAME);
    show("enabled", client.isTableEnabled(NAME), client.isTableDisabled(NAME), client.isTableAvailable(NAME));
    client.disableTable(NAME);
    client.deleteTable(NAME);
    show("deleted", client.tableExists(NAME));
  }
}
