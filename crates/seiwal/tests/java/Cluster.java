import java.util.concurrent.TimeUnit;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.client.AsyncConnection;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;

/** The two connections to the server under test, and the client settings that find a server. */
final class Cluster {
    private static Connection sync;
    private static AsyncConnection async;

    private Cluster() {}

    static Configuration throughZooKeeper(String quorum) {
        Configuration settings = HBaseConfiguration.create();
        settings.set("hbase.zookeeper.quorum", quorum);
        return settings;
    }

    static Configuration throughRpcRegistry(String servers) {
        Configuration settings = HBaseConfiguration.create();
        settings.set("hbase.client.registry.impl", "org.apache.hadoop.hbase.client.RpcConnectionRegistry");
        settings.set("hbase.client.bootstrap.servers", servers);
        return settings;
    }

    static void connect(Configuration settings) throws Exception {
        async = ConnectionFactory.createAsyncConnection(settings).get(1, TimeUnit.MINUTES);
        sync = ConnectionFactory.createConnection(settings);
    }

    static Connection sync() {
        return sync;
    }

    static AsyncConnection async() {
        return async;
    }
}
