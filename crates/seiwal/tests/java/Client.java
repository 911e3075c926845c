import java.io.IOException;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.AsyncAdmin;
import org.apache.hadoop.hbase.client.AsyncBufferedMutator;
import org.apache.hadoop.hbase.client.AsyncTable;
import org.apache.hadoop.hbase.client.BufferedMutator;
import org.apache.hadoop.hbase.client.BufferedMutatorParams;
import org.apache.hadoop.hbase.client.Mutation;
import org.apache.hadoop.hbase.client.Table;

/** The two stock clients, both behind the synchronous interfaces, so that each test is written once. */
public enum Client {
    SYNC {
        @Override
        Table table(TableName name) throws IOException {
            return Cluster.sync().getTable(name);
        }

        @Override
        Admin admin() throws IOException {
            return Cluster.sync().getAdmin();
        }

        @Override
        void writeBuffered(TableName name, long bufferBytes, List<? extends Mutation> mutations) throws IOException {
            BufferedMutatorParams params = new BufferedMutatorParams(name).writeBufferSize(bufferBytes);
            try (BufferedMutator mutator = Cluster.sync().getBufferedMutator(params)) {
                for (Mutation mutation : mutations) {
                    mutator.mutate(mutation);
                }
            }
        }
    },

    ASYNC {
        @Override
        Table table(TableName name) {
            return Blocking.view(Table.class, AsyncTable.class, Cluster.async().getTable(name));
        }

        @Override
        Admin admin() {
            return Blocking.view(Admin.class, AsyncAdmin.class, Cluster.async().getAdmin());
        }

        @Override
        void writeBuffered(TableName name, long bufferBytes, List<? extends Mutation> mutations) throws Exception {
            List<CompletableFuture<Void>> acknowledgements;
            try (AsyncBufferedMutator mutator =
                    Cluster.async().getBufferedMutatorBuilder(name).setWriteBufferSize(bufferBytes).build()) {
                acknowledgements = mutations.stream().map(mutator::mutate).toList();
            }
            Blocking.await(acknowledgements);
        }
    };

    abstract Table table(TableName name) throws IOException;

    abstract Admin admin() throws IOException;

    /** Sends the mutations through a buffered mutator, and waits until all have been answered. */
    abstract void writeBuffered(TableName name, long bufferBytes, List<? extends Mutation> mutations) throws Exception;
}
