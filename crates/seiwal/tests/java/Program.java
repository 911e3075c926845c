import java.io.OutputStream;
import java.io.PrintStream;
import java.util.concurrent.Callable;

/** What the main classes share. */
final class Program {
    private Program() {}

    /** The synchronous client prints a stack trace for each scan that fails, even one that should. */
    static void muteStandardError() {
        System.setErr(new PrintStream(OutputStream.nullOutputStream()));
    }

    /** Exits with the body's status, or with 1 if it throws. The clients' threads would keep the process alive. */
    static void exit(Callable<Integer> body) {
        PrintStream errors = System.err;
        try {
            System.exit(body.call());
        } catch (Exception | Error error) {
            error.printStackTrace(errors);
            System.exit(1);
        }
    }
}
