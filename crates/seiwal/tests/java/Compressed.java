import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;

import java.io.IOException;
import java.util.List;
import java.util.Random;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;

/** Writes and reads through each cell block compressor, printing those that work: {@code Compressed QUORUM}. */
public final class Compressed extends Notation {
    public static void main(String[] args) {
        Program.exit(() -> {
            for (String codec : List.of("GzipCodec", "DefaultCodec", "SnappyCodec", "Lz4Codec")) {
                Configuration settings = Cluster.throughZooKeeper(args[0]);
                settings.set("hbase.client.rpc.compressor", "org.apache.hadoop.io.compress." + codec);
                try (Connection connection = ConnectionFactory.createConnection(settings)) {
                    check(connection.getTable(Tables.create(connection.getAdmin(), "", Tables.family("f"))));
                }
                System.out.println(codec);
            }
            return 0;
        });
    }

    /** The large value takes many chunks, and does not shrink. */
    private static void check(Table table) throws IOException {
        byte[] noise = new byte[1 << 20];
        new Random(1).nextBytes(noise);
        table.put(List.of(put("a", "f:q=" + "ab".repeat(200)), new Put(bytes("b")).addColumn(bytes("f"), null, noise)));
        assertEquals("f:q=" + "ab".repeat(200), values(table.get(new Get(bytes("a")))));
        assertEquals("", values(table.get(new Get(bytes("none")))));
        assertArrayEquals(noise, Tables.scan(table, new Scan()).get(1).value());
    }
}
