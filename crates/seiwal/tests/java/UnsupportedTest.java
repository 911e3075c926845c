import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import com.google.protobuf.ServiceException;
import java.io.IOException;
import java.util.Locale;
import org.apache.hadoop.hbase.DoNotRetryIOException;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.AsyncTable;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.ServiceCaller;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.filter.Filter;
import org.apache.hadoop.hbase.filter.FilterBase;
import org.apache.hadoop.hbase.filter.FilterList;
import org.apache.hadoop.hbase.filter.KeyOnlyFilter;
import org.apache.hadoop.hbase.protobuf.generated.MultiRowMutationProtos.MultiRowMutationService;
import org.apache.hadoop.hbase.protobuf.generated.MultiRowMutationProtos.MutateRowsRequest;
import org.apache.hadoop.hbase.protobuf.generated.MultiRowMutationProtos.MutateRowsResponse;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;

/** What Seiwal does not do is refused by name, with an error that clients do not retry. */
public class UnsupportedTest extends ClientTest {
    /** A filter whose class only the client has. */
    public static final class HomeMadeFilter extends FilterBase {
        @Override
        public byte[] toByteArray() {
            return EMPTY;
        }
    }

    /** Requires the error itself, since a client that had retried would have wrapped it. */
    private static void assertRefused(String name, ThrowingRunnable call) {
        String message = assertThrows(DoNotRetryIOException.class, call).getMessage().lines().findFirst().orElse("");
        assertTrue(
                "no mention of " + name + " in: " + message,
                message.toLowerCase(Locale.ROOT).contains(name.toLowerCase(Locale.ROOT)));
    }

    private void assertFilterRefused(String name, Filter filter) {
        assertRefused(name, () -> table.get(new Get(row).setFilter(filter)));
        assertRefused(name, () -> scan(scanOfRow().setFilter(filter)));
        assertRefused(name, () -> scan(scanOfRow().setFilter(new FilterList(new KeyOnlyFilter(), filter))));
    }

    private void assertSchemaRefused(String name, TableDescriptorBuilder schema) throws IOException {
        assertRefused(name, () -> admin.createTable(schema.build()));
        assertFalse(admin.tableExists(schema.build().getTableName()));
    }

    @Test
    public void aCustomFilter() {
        assertFilterRefused("HomeMadeFilter", new HomeMadeFilter());
    }

    @Test
    public void aCoprocessorCall() {
        assertRefused("coprocessor", this::callCoprocessor);
    }

    private void callCoprocessor() throws Throwable {
        MutateRowsRequest request = MutateRowsRequest.getDefaultInstance();
        if (client == Client.ASYNC) {
            ServiceCaller<MultiRowMutationService, MutateRowsResponse> call =
                    (stub, controller, done) -> stub.mutateRows(controller, request, done);
            AsyncTable<?> async = Cluster.async().getTable(table.getName());
            Blocking.await(async.coprocessorService(MultiRowMutationService::newStub, call, row));
            return;
        }
        try {
            MultiRowMutationService.newBlockingStub(table.coprocessorService(row)).mutateRows(null, request);
        } catch (ServiceException wrapper) {
            throw wrapper.getCause();
        }
    }

    @Test
    public void aTableWithACoprocessor() throws Exception {
        TableDescriptorBuilder schema = Tables.schema(TableName.valueOf(Tables.uniqueName()), Tables.family("a"));
        assertSchemaRefused("coprocessor", schema.setCoprocessor("com.example.Observer"));
    }
}
