import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.thrift.TConfiguration;
import org.apache.thrift.protocol.TBinaryProtocol;
import org.apache.thrift.protocol.TProtocol;
import org.apache.thrift.transport.TSocket;

/**
 * Drives a gateway. Usage: {@code Doors DOOR HOST:PORT THREADS ROWS BATCH}. Each line of input is {@code CASE TABLE
 * SECONDS}, and is answered with the number of requests and the nanoseconds that they took. {@code load} writes every
 * row, and {@code check} reads back some of what the case before it wrote. Any failure ends the program.
 */
public class Doors {
    static final int TIMEOUT_MS = 120_000;
    /** A prime, by which successive writes are spread over all regions. */
    private static final long STRIDE = 1_000_003;
    private static final int CHECKED_ROWS = 50;

    private final List<Door> doors = new ArrayList<>();
    private final ExecutorService threads = Executors.newCachedThreadPool();
    private final AtomicLong written = new AtomicLong();
    private final int rows;
    private final int batch;

    private Doors(String[] args) throws Exception {
        rows = Integer.parseInt(args[3]);
        batch = Integer.parseInt(args[4]);
        System.setProperty("http.maxConnections", args[2]);
        while (doors.size() < Integer.parseInt(args[2])) {
            doors.add(switch (args[0]) {
                case "thrift1" -> new Thrift1Door(thrift(args[1]));
                case "thrift2" -> new Thrift2Door(thrift(args[1]));
                case "rest" -> new RestDoor(args[1], true);
                case "rest-protobuf" -> new RestDoor(args[1], false);
                default -> throw new IllegalArgumentException("unknown door " + args[0]);
            });
        }
    }

    /** The gateways' default: binary and not framed. */
    private static TProtocol thrift(String address) throws Exception {
        String[] parts = address.split(":");
        var limits = TConfiguration.custom().setMaxMessageSize(Integer.MAX_VALUE).build();
        var socket = new TSocket(limits, parts[0], Integer.parseInt(parts[1]), TIMEOUT_MS);
        socket.open();
        return new TBinaryProtocol(socket);
    }

    private int[] nextRows(int count) {
        long first = written.getAndAdd(count);
        var next = new int[count];
        for (int i = 0; i < count; i++) next[i] = nthWritten(first + i);
        return next;
    }

    private int nthWritten(long nth) {
        return (int) (nth * STRIDE % rows);
    }

    /** One thread's share of a case. Returns how many requests it made. */
    private long work(Door door, String name, String table, long deadline) throws Exception {
        var random = ThreadLocalRandom.current();
        for (long done = 0; ; done++) {
            boolean isOver = switch (name) {
                case "load" -> written.get() >= rows;
                case "check" -> done == CHECKED_ROWS;
                default -> System.nanoTime() - deadline >= 0;
            };
            if (isOver) return done;
            switch (name) {
                case "get" -> door.get(table, random.nextInt(rows));
                case "scan" -> door.scan(table, random.nextInt(rows - batch + 1), batch);
                case "put" -> door.put(table, nextRows(1));
                case "puts", "load" -> door.put(table, nextRows(batch));
                case "check" -> door.get(table, nthWritten(done == 0 ? written.get() - 1 : random.nextLong(written.get())));
                default -> throw new IllegalArgumentException("unknown case " + name);
            }
        }
    }

    private String run(String name, String table, long seconds) throws Exception {
        if (!name.equals("check")) written.set(0);
        long start = System.nanoTime(), requests = 0;
        var shares = new ArrayList<Callable<Long>>();
        for (Door door : doors) shares.add(() -> work(door, name, table, start + seconds * 1_000_000_000));
        for (var share : threads.invokeAll(shares)) requests += share.get();
        return requests + " " + (System.nanoTime() - start);
    }

    public static void main(String[] args) throws Exception {
        var driver = new Doors(args);
        try (var input = new BufferedReader(new InputStreamReader(System.in))) {
            for (String line; (line = input.readLine()) != null; ) {
                String[] words = line.split(" ");
                System.out.println(driver.run(words[0], words[1], Long.parseLong(words[2])));
            }
        } finally {
            driver.threads.shutdownNow();
        }
    }
}
