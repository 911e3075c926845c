import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.hadoop.hbase.DoNotRetryIOException;
import org.apache.hadoop.hbase.NamespaceDescriptor;
import org.apache.hadoop.hbase.NamespaceExistException;
import org.apache.hadoop.hbase.NamespaceNotFoundException;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.TableDescriptor;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;

/** Namespaces and the tables in them. */
public class NamespaceTest extends ClientTest {
    private final String namespace = Tables.uniqueName();
    private final NamespaceDescriptor plain = NamespaceDescriptor.create(namespace).build();

    /** The class is in the server's jar, so a client can only name it. */
    private static void assertBreaksAConstraint(ThrowingRunnable call) {
        String message = assertThrows(DoNotRetryIOException.class, call).getMessage();
        assertTrue(message, message.contains("org.apache.hadoop.hbase.constraint.ConstraintException"));
    }

    @Test
    public void theBuiltInNamespacesExistAndStay() throws Exception {
        assertTrue(List.of(admin.listNamespaces()).containsAll(List.of("default", "hbase")));
        assertTrue(List.of(admin.listTableNamesByNamespace("default")).contains(table.getName()));
        assertBreaksAConstraint(() -> admin.deleteNamespace("default"));
        assertBreaksAConstraint(() -> admin.deleteNamespace("hbase"));
    }

    @Test
    public void aNamespaceIsCreatedModifiedAndDeleted() throws Exception {
        admin.createNamespace(NamespaceDescriptor.create(namespace).addConfiguration("owner", "x").build());
        assertFails(NamespaceExistException.class, () -> admin.createNamespace(plain));
        assertEquals(Map.of("owner", "x"), admin.getNamespaceDescriptor(namespace).getConfiguration());
        assertTrue(List.of(admin.listNamespaces()).contains(namespace));
        assertTrue(Stream.of(admin.listNamespaceDescriptors()).anyMatch(found -> found.getName().equals(namespace)));
        assertEquals(0, admin.listTableNamesByNamespace(namespace).length);

        admin.modifyNamespace(NamespaceDescriptor.create(namespace).addConfiguration("tier", "y").build());
        assertEquals(Map.of("tier", "y"), admin.getNamespaceDescriptor(namespace).getConfiguration());

        admin.deleteNamespace(namespace);
        assertFalse(List.of(admin.listNamespaces()).contains(namespace));
    }

    @Test
    public void aTableBelongsToItsNamespaceAndKeepsItFromDeletion() throws Exception {
        TableName twin = TableName.valueOf(namespace, table.getName().getQualifierAsString());
        admin.createNamespace(plain);
        admin.createTable(Tables.schema(twin, Tables.family("a")).build());
        write("a:q=default");
        client.table(twin).put(put(row, "a:q=twin"));
        assertEquals("a:q=default", read());
        assertEquals("a:q=twin", values(client.table(twin).get(new Get(row))));

        assertEquals(List.of(twin), List.of(admin.listTableNamesByNamespace(namespace)));
        assertEquals(List.of(twin), List.of(admin.listTableNames(Pattern.compile(namespace + ":.*"), false)));
        assertEquals(List.of(admin.getDescriptor(twin)), admin.listTableDescriptorsByNamespace(bytes(namespace)));

        assertBreaksAConstraint(() -> admin.deleteNamespace(namespace));
        Tables.drop(admin, twin);
        admin.deleteNamespace(namespace);
    }

    @Test
    public void aMissingNamespace() throws Exception {
        TableDescriptor homeless =
                Tables.schema(TableName.valueOf(namespace, Tables.uniqueName()), Tables.family("a")).build();
        assertFails(NamespaceNotFoundException.class, () -> admin.getNamespaceDescriptor(namespace));
        assertFails(NamespaceNotFoundException.class, () -> admin.modifyNamespace(plain));
        assertFails(NamespaceNotFoundException.class, () -> admin.deleteNamespace(namespace));
        assertFails(NamespaceNotFoundException.class, () -> admin.listTableNamesByNamespace(namespace));
        assertFails(NamespaceNotFoundException.class, () -> admin.createTable(homeless));
    }
}
