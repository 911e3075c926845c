import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.replication.ReplicationPeerConfig;

/** Has the HBase with the first ZooKeeper quorum replicate to that with the second. */
final class AddPeer {
    public static void main(String[] quorums) throws Exception {
        Configuration settings = HBaseConfiguration.create();
        settings.set("hbase.zookeeper.quorum", quorums[0]);
        try (Connection connection = ConnectionFactory.createConnection(settings);
                Admin admin = connection.getAdmin()) {
            admin.addReplicationPeer("1", ReplicationPeerConfig.newBuilder().setClusterKey(quorums[1] + ":/hbase").build());
        }
    }
}
