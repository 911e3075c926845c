import java.util.concurrent.TimeUnit;

/** A byte budget that grows with time. What an outage saves up is spent at full speed afterwards. */
final class Allowance {
    private final long bytesPerSecond;
    private final long start = System.nanoTime();
    private long spent;

    Allowance(long bytesPerSecond) {
        this.bytesPerSecond = bytesPerSecond;
    }

    /** Spends the bytes unless the budget is overdrawn. */
    boolean trySpend(long bytes) {
        boolean inCredit = spent <= TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - start) * bytesPerSecond / 1000;
        spent += inCredit ? bytes : 0;
        return inCredit;
    }

    void spend(long bytes) throws InterruptedException {
        while (!trySpend(bytes)) {
            Thread.sleep(1);
        }
    }
}
