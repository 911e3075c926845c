import java.io.IOException;
import org.apache.hadoop.hbase.client.Table;

/** What {@code threads} callers each do over and over, through that many sockets. */
record Case(String name, Data data, int threads, int sockets, Step step, Step check) {
    interface Step {
        /** Returns how many operations, rows or cells that was. It fails if the answer is wrong. */
        long run(Table table) throws IOException;
    }

    Case(String name, Data data, int threads, Step step) {
        this(name, data, threads, 1, step, table -> 0);
    }

    /** {@code check} runs after the callers have stopped. */
    Case checkedBy(Step check) {
        return new Case(name, data, threads, sockets, step, check);
    }

    Case through(int sockets) {
        return new Case(name, data, threads, sockets, step, check);
    }
}
