import java.io.IOException;
import org.apache.hadoop.hbase.client.Table;

/** A request that {@link Differential} sends to both clusters. */
interface Operation {
    /** Returns the answer as text. */
    String run(Table table) throws IOException;
}
