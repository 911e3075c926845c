import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.hadoop.hbase.HConstants;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptor;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.TableDescriptor;
import org.apache.hadoop.hbase.regionserver.NoSuchColumnFamilyException;
import org.junit.Test;

/** Creating, listing, describing and modifying tables. */
public class SchemaTest extends ClientTest {
    private final TableName name = TableName.valueOf(Tables.uniqueName());

    private String families(TableName of) throws IOException {
        return join(List.of(admin.getDescriptor(of).getColumnFamilies()), ColumnFamilyDescriptor::getNameAsString);
    }

    @Test
    public void aNewTableIsReadyAndHasHBasesDefaults() throws Exception {
        assertFalse(admin.tableExists(name));
        admin.createTable(Tables.schema(name, Tables.family("a")).build());
        assertTrue(admin.tableExists(name));
        assertTrue(admin.isTableAvailable(name));
        assertEquals(1, admin.getRegions(name).size());
        ColumnFamilyDescriptor family = client.table(name).getDescriptor().getColumnFamily(A);
        assertEquals(1, family.getMaxVersions());
        assertEquals(0, family.getMinVersions());
        assertEquals(HConstants.FOREVER, family.getTimeToLive());
    }

    @Test
    public void settingsComeBackEvenUnknownOnes() throws Exception {
        ColumnFamilyDescriptorBuilder family = Tables.family("a")
                .setMaxVersions(7).setMinVersions(2).setTimeToLive(86_400).setBlocksize(8192).setInMemory(true)
                .setValue("colour", "green").setConfiguration("family.knob", "1");
        admin.createTable(Tables.schema(name, family).setValue("owner", "billing").setMaxFileSize(1L << 33).build());

        TableDescriptor described = admin.getDescriptor(name);
        assertEquals(name, described.getTableName());
        assertEquals("billing", described.getValue("owner"));
        assertEquals(1L << 33, described.getMaxFileSize());
        assertEquals(family.build(), described.getColumnFamily(A));
    }

    @Test
    public void splitKeysMayComeInAnyOrder() throws Exception {
        useNewTable("t c m");
        assertEquals(" c m t", join(List.of(table.getRegionLocator().getStartKeys()), Notation::text));
    }

    @Test
    public void aKeyRangeIsSplitEvenly() throws Exception {
        admin.createTable(Tables.schema(name, Tables.family("a")).build(), bytes("b"), bytes("h"), 5);
        assertEquals(" b d f h", join(admin.getRegions(name), region -> text(region.getStartKey())));
    }

    @Test
    public void tablesAreListedByPatternAndByName() throws Exception {
        TableName common = table.getName();
        admin.createTable(Tables.schema(name, Tables.family("a")).build());
        Pattern both = Pattern.compile(name + "|" + common);
        List<TableName> sorted = Stream.of(name, common).sorted().toList();

        assertEquals(sorted, List.of(admin.listTableNames(both, false)));
        assertEquals(
                sorted, admin.listTableDescriptors(both, false).stream().map(TableDescriptor::getTableName).toList());
        assertTrue(List.of(admin.listTableNames()).containsAll(sorted));
        assertEquals("a pattern must match the whole name", 0,
                admin.listTableNames(Pattern.compile(Tables.PREFIX), false).length);
        assertEquals(
                List.of(admin.getDescriptor(name)),
                admin.listTableDescriptors(List.of(name, TableName.valueOf(Tables.uniqueName()))));
    }

    @Test
    public void systemTablesAreListedOnlyOnRequest() throws Exception {
        assertFalse(List.of(admin.listTableNames()).contains(TableName.META_TABLE_NAME));
        assertTrue(
                List.of(admin.listTableNames(Pattern.compile("hbase:.*"), true)).contains(TableName.META_TABLE_NAME));
    }

    @Test
    public void modifyingATableReplacesItsFamiliesAndSettings() throws Exception {
        TableName changed = useNewTable("m");
        write("a:q=kept b:q=dropped");
        admin.modifyTable(
                Tables.schema(changed, Tables.family("a"), Tables.family("c")).setValue("owner", "x").build());
        assertEquals("a c", families(changed));
        assertEquals("x", admin.getDescriptor(changed).getValue("owner"));
        write("c:q=added");
        assertEquals("a:q=kept c:q=added", read());
    }

    @Test
    public void aFamilyThatIsDeletedAndAddedAgainIsEmpty() throws Exception {
        TableName changed = useNewTable("");
        write("a:q=kept b:q=dropped");
        admin.deleteColumnFamily(changed, B);
        assertEquals("a", families(changed));
        assertFails(NoSuchColumnFamilyException.class, () -> write("b:q=refused"));

        admin.addColumnFamily(changed, Tables.family("b").build());
        assertEquals("a b", families(changed));
        write("b:r=added");
        assertEquals("a:q=kept b:r=added", read());
    }

    @Test
    public void aModifiedFamilyFollowsItsNewSettings() throws Exception {
        TableName changed = useNewTable("");
        admin.modifyColumnFamily(changed, Tables.family("a").setMaxVersions(3).build());
        assertEquals(3, admin.getDescriptor(changed).getColumnFamily(A).getMaxVersions());
        write("a:q@1=x a:q@2=y a:q@3=z b:q@1=ancient");
        assertEquals("a:q@3=z a:q@2=y a:q@1=x b:q@1=ancient", history());

        admin.modifyTable(
                Tables.schema(changed, Tables.family("a").setMaxVersions(2), Tables.family("b").setTimeToLive(60))
                        .build());
        assertEquals("a:q@3=z a:q@2=y", history());
    }
}
