import static org.apache.hadoop.hbase.util.Bytes.toBytes;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.security.AccessDeniedException;

/** Uses the table `t` over mutual TLS. Arguments: QUORUM SERVERS CA, and the keys of a writer, a reader and a stranger. */
public final class Secure {
    private static final TableName NAME = TableName.valueOf("t");
    private static final byte[] ROW = toBytes("java");
    private static final byte[] LARGE = new byte[1 << 20];

    private Secure() {}

    /** The settings that docs/security.md gives. */
    private static Configuration settings(String[] args, String keys, boolean usesZooKeeper) {
        Configuration conf = HBaseConfiguration.create();
        conf.set("hbase.client.retries.number", "2");
        conf.set("hbase.client.netty.tls.enabled", "true");
        for (String prefix : new String[] {"hbase.rpc.tls.", "hbase.zookeeper.property.ssl."}) {
            boolean isRpc = prefix.contains("rpc");
            conf.set(prefix + (isRpc ? "keystore.location" : "keyStore.location"), keys);
            conf.set(prefix + (isRpc ? "truststore.location" : "trustStore.location"), args[2]);
        }
        if (usesZooKeeper) {
            conf.set("hbase.zookeeper.quorum", args[0]);
            conf.set("hbase.zookeeper.property.client.secure", "true");
            conf.set("hbase.zookeeper.property.clientCnxnSocket", "org.apache.zookeeper.ClientCnxnSocketNetty");
        } else {
            conf.set("hbase.client.registry.impl", "org.apache.hadoop.hbase.client.RpcConnectionRegistry");
            conf.set("hbase.client.bootstrap.servers", args[1]);
        }
        return conf;
    }

    private static int run(String[] args) throws Exception {
        Put put = new Put(ROW).addColumn(toBytes("f"), toBytes("q"), LARGE);
        for (boolean usesZooKeeper : new boolean[] {true, false}) {
            try (var connection = ConnectionFactory.createConnection(settings(args, args[3], usesZooKeeper))) {
                connection.getTable(NAME).put(put);
                assertArrayEquals(LARGE, connection.getTable(NAME).getScanner(new Scan()).next().value());
            }
        }
        try (var connection = ConnectionFactory.createConnection(settings(args, args[4], false))) {
            assertArrayEquals(LARGE, connection.getTable(NAME).get(new Get(ROW)).value());
            Throwable cause = assertThrows(IOException.class, () -> connection.getTable(NAME).put(put));
            assertTrue(ExceptionUtils.getStackTrace(cause).contains("'reader' has no write grant"));
            assertThrows(AccessDeniedException.class, () -> connection.getAdmin().disableTable(NAME));
        }
        Throwable cause = assertThrows(IOException.class, () -> {
            try (var connection = ConnectionFactory.createConnection(settings(args, args[5], false))) {
                connection.getTable(NAME).get(new Get(ROW));
            }
        });
        String trace = ExceptionUtils.getStackTrace(cause);
        assertTrue(trace, trace.contains("'stranger' is not in the access file"));
        return 0;
    }

    public static void main(String[] args) {
        Program.exit(() -> run(args));
    }
}
