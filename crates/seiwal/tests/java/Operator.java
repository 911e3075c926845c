import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.Stream;
import org.apache.hadoop.hbase.HRegionLocation;
import org.apache.hadoop.hbase.ServerMetrics;
import org.apache.hadoop.hbase.ServerName;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Consistency;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.RegionInfo;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Scan;

/** Answers each line of input with one line, acting on a cluster's only table: {@code Operator QUORUM}. */
public final class Operator extends Notation {
    private final Connection connection;
    private final Admin admin;
    private final TableName table;

    private Operator(String quorum) throws IOException {
        connection = ConnectionFactory.createConnection(Cluster.throughZooKeeper(quorum));
        admin = connection.getAdmin();
        table = admin.listTableNames()[0];
    }

    public static void main(String[] args) {
        Program.exit(() -> {
            Operator operator = new Operator(args[0]);
            BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                System.out.println(operator.obey(line.split(" ")));
            }
            return 0;
        });
    }

    private String obey(String[] words) throws Exception {
        switch (words[0]) {
            case "split" -> {
                admin.splitRegionAsync(locate(words[1]).getRegion().getRegionName(), bytes(words[1])).get();
                return admin.getRegions(table).size() + " regions";
            }
            case "merge" -> {
                byte[][] names = admin.getRegions(table).stream().map(RegionInfo::getRegionName).toArray(byte[][]::new);
                admin.mergeRegionsAsync(names, false).get();
                return admin.getRegions(table).size() + " regions";
            }
            case "loads" -> {
                Stream<ServerMetrics> servers = admin.getClusterMetrics().getLiveServerMetrics().values().stream();
                return servers.map(server -> "" + server.getRegionMetrics().size()).sorted().toList().toString();
            }
            case "move" -> {
                admin.move(locate(words[1]).getRegion().getEncodedNameAsBytes(), ServerName.valueOf(words[2], 1));
                return locate(words[1]).getHostnamePort();
            }
            case "timeline" -> {
                Result row = connection.getTable(table).get(new Get(bytes(words[1])).setConsistency(Consistency.TIMELINE));
                return values(row) + (row.isStale() ? " stale" : " current");
            }
            case "named" -> {
                return String.join(" ", named(words[1], words[2]));
            }
            case "get" -> {
                return values(connection.getTable(table).get(new Get(bytes(words[1]))));
            }
            case "scan" -> {
                List<Result> rows = new ArrayList<>();
                connection.getTable(table).getScanner(new Scan()).forEach(rows::add);
                return rowKeys(rows);
            }
            case "put" -> connection.getTable(table).put(put(words[1], words[2]));
            case "compact" -> admin.majorCompact(table);
            case "drop" -> Tables.drop(admin, table);
            default -> throw new IllegalArgumentException("unknown command " + words[0]);
        }
        return "done";
    }

    private HRegionLocation locate(String row) throws IOException {
        return connection.getRegionLocator(table).getRegionLocation(bytes(row), true);
    }

    /** Every server that new connections are told of, through either registry. */
    private Set<String> named(String quorum, String server) throws IOException {
        Set<String> named = new TreeSet<>();
        for (var settings : List.of(Cluster.throughZooKeeper(quorum), Cluster.throughRpcRegistry(server))) {
            try (Connection fresh = ConnectionFactory.createConnection(settings)) {
                for (TableName name : List.of(TableName.META_TABLE_NAME, table)) {
                    fresh.getRegionLocator(name).getAllRegionLocations().forEach(at -> named.add(at.getHostnamePort()));
                }
                fresh.getAdmin().getRegionServers().forEach(live -> named.add(live.getAddress().toString()));
                named.add(fresh.getAdmin().getMaster().getAddress().toString());
            }
        }
        return named;
    }
}
