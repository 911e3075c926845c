import java.util.concurrent.CompletionException;
import org.apache.hadoop.hbase.client.RetriesExhaustedException;
import org.apache.hadoop.hbase.client.RetriesExhaustedWithDetailsException;

/** Looks through the wrappers that the clients put around a failed action of a batch. */
final class Failures {
    private Failures() {}

    static Throwable unwrap(Throwable error) {
        if (error instanceof RetriesExhaustedWithDetailsException batch) {
            return unwrap(batch.getCause(0));
        }
        boolean wrapper = error instanceof RetriesExhaustedException || error instanceof CompletionException;
        return wrapper && error.getCause() != null ? unwrap(error.getCause()) : error;
    }

    /** The class and the first line of the message, which may go on with the server's stack. */
    static String summary(Throwable error) {
        String line = error.toString().lines().findFirst().orElse("");
        return line.length() > 600 ? line.substring(0, 600) + "..." : line;
    }
}
