import static java.nio.charset.StandardCharsets.ISO_8859_1;

import com.fasterxml.jackson.databind.*;
import java.io.*;
import java.nio.*;
import java.security.SecureRandom;
import java.time.Duration;
import java.util.*;
import java.util.zip.CRC32;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

/**
 * A producer and a consumer of a table's log, written from docs/records.md alone to show that the page is enough.
 * Bytes are held in Latin-1 strings, which compare as unsigned bytes do.
 */
public final class Outsider {
    private static final String MAGIC = "\u0089SWL";
    private static final int PUT = 0, DELETE_COLUMN = 2, DELETE_FAMILY = 4;
    private static final long NONE = -1;

    private record Topic(String name, String incarnation, String start, String end, String origin, long version) {
        boolean holds(String row) { return row.compareTo(start) >= 0 && (end.isEmpty() || row.compareTo(end) < 0); }
    }
    private record Sent(Topic topic, byte[] envelope) {}
    private record Cell(String row, String family, String qualifier) {}
    private record Mutation(Message fields, List<Message> edits) {}

    private static final class Shard {
        final Map<Long, TreeMap<Long, String>> fragments = new HashMap<>();
        long epoch = NONE;
        boolean sawEpoch, released, sealed;
    }

    private final String brokers;
    private final long table;
    private final Map<String, Long> familyIds = new HashMap<>();
    private final Map<Long, String> familyNames = new HashMap<>();
    private final List<Topic> topics = new ArrayList<>();
    private final TreeMap<Cell, String> cells =
            new TreeMap<>(Comparator.comparing(Cell::row).thenComparing(Cell::family).thenComparing(Cell::qualifier));
    private final PrintStream out = new PrintStream(System.out, true, ISO_8859_1);

    private Outsider(JsonNode map) {
        brokers = map.get("log").asText().replaceFirst("^kafka://", "");
        table = map.get("table").asLong();
        map.get("families").properties().forEach(family -> familyIds.put(family.getKey(), family.getValue().asLong()));
        familyIds.forEach((name, id) -> familyNames.put(id, name));
        for (JsonNode p : map.get("partitions")) {
            topics.add(new Topic(p.get("topic").asText(), unhex(p.get("incarnation")), unhex(p.get("start")),
                    unhex(p.get("end")), p.get("origin").asText(), p.get("version").asLong()));
        }
    }

    public static void main(String[] args) throws Exception {
        System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "warn");
        switch (args.length == 2 ? args[0] : "") {
            case "produce" -> new Outsider(new ObjectMapper().readTree(args[1])).produce();
            case "consume" -> new Outsider(new ObjectMapper().readTree(args[1])).consume();
            default -> throw new IllegalArgumentException("usage: Outsider produce|consume MAP_JSON");
        }
    }

    private void produce() throws Exception {
        Map<String, Object> config = Map.of("bootstrap.servers", brokers, "acks", "all", "compression.type", "lz4");
        var input = new BufferedReader(new InputStreamReader(System.in, ISO_8859_1));
        var writers = new HashMap<Topic, Long>();
        var sequences = new HashMap<Topic, Long>();
        var history = new ArrayList<Sent>();
        topics.forEach(topic -> writers.put(topic, new SecureRandom().nextLong() | 1));
        try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
            for (String line; (line = input.readLine()) != null; ) {
                String[] words = line.split(" ", 5);
                Sent sent;
                if (words[0].equals("repeat")) {
                    sent = history.get(Integer.parseInt(words[1]));
                } else {
                    Topic topic = topics.stream().filter(t -> t.holds(words[1])).findFirst().orElseThrow();
                    String mutation = fixed64(1, writers.get(topic)) + uint(2, sequences.merge(topic, 1L, Long::sum))
                            + bytes(3, words[1]) + bytes(4, bytes(1, edit(words)));
                    sent = new Sent(topic, envelope(bytes(1, topic.incarnation) + uint(2, System.currentTimeMillis())
                            + bytes(4, uint(1, table) + bytes(2, mutation))));
                }
                history.add(sent);
                Topic to = sent.topic;
                long offset = producer.send(new ProducerRecord<>(to.name, 0, null, sent.envelope)).get().offset();
                String mark = bytes(1, to.origin) + bytes(2, to.incarnation) + bytes(3, uint(2, offset))
                        + uint(4, to.version);
                out.println(HexFormat.of().formatHex(bytes(1, mark).getBytes(ISO_8859_1)));
            }
        }
    }

    private String edit(String[] words) {
        return switch (words[0]) {
            case "put" -> uint(1, PUT) + uint(2, familyId(words[2])) + bytes(3, words[3]) + bytes(5, words[4]);
            case "delete" -> uint(1, DELETE_COLUMN) + uint(2, familyId(words[2])) + bytes(3, words[3]);
            case "deleterow" -> uint(1, DELETE_FAMILY);
            default -> throw new IllegalArgumentException("unknown command: " + words[0]);
        };
    }

    private long familyId(String family) { return familyIds.computeIfAbsent(family, Long::parseLong); }

    private void consume() {
        Map<String, Object> config =
                Map.of("bootstrap.servers", brokers, "auto.offset.reset", "none", "allow.auto.create.topics", false);
        try (var consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            for (Topic topic : topics) {
                var partition = new TopicPartition(topic.name, 0);
                consumer.assign(List.of(partition));
                long first = consumer.beginningOffsets(List.of(partition)).get(partition);
                long end = consumer.endOffsets(List.of(partition)).get(partition);
                consumer.seek(partition, first);
                var shards = new HashMap<Long, Shard>();
                var seen = new HashSet<List<Long>>();
                while (consumer.position(partition) < end) {
                    for (var polled : consumer.poll(Duration.ofSeconds(1))) {
                        if (polled.offset() >= end) break;
                        for (Mutation mutation : mutationsThatCount(topic, shards, first > 0, polled)) {
                            long writer = mutation.fields.number(1), sequence = mutation.fields.number(2);
                            if (writer == 0 || seen.add(List.of(writer, sequence))) apply(topic, mutation);
                        }
                    }
                }
            }
        }
        cells.forEach((cell, value) -> out.println(cell.row + " " + cell.family + ":" + cell.qualifier + "=" + value));
    }

    private List<Mutation> mutationsThatCount(
            Topic topic, Map<Long, Shard> shards, boolean trimmed, ConsumerRecord<byte[], byte[]> polled) {
        byte[] value = polled.value();
        if (value == null || value.length < 9 || !new String(value, 0, 4, ISO_8859_1).equals(MAGIC)
                || ByteBuffer.wrap(value).getInt(4) != checksum(value)) return List.of();
        if (value[8] != 1) throw new IllegalStateException("format version " + value[8] + " at " + polled.offset());
        try {
            var record = new Message(new String(value, 9, value.length - 9, ISO_8859_1));
            if (!record.bytes(1).equals(topic.incarnation)) return List.of();
            Message batch = record.has(4) && !record.has(3) ? record.message(4)
                    : ownersBatch(shards.computeIfAbsent(record.number(12), id -> new Shard()), record,
                            polled.offset(), trimmed);
            if (batch == null || batch.number(1) != table) return List.of();
            return batch.messages(2).stream().map(mutation -> new Mutation(mutation,
                    mutation.messages(4).stream().flatMap(step -> step.messages(1).stream()).toList())).toList();
        } catch (BufferUnderflowException | IllegalArgumentException malformed) {
            return List.of();
        }
    }

    /** Step 3 of "Consuming". Returns the batch that this record holds or completes, if it counts, or else null. */
    private static Message ownersBatch(Shard shard, Message record, long offset, boolean trimmed) {
        boolean claim = record.has(5), hasEpoch = record.has(3);
        if (shard.sealed || !(hasEpoch || claim)) return null;
        long epoch = hasEpoch ? record.message(3).number(2) : NONE;
        if (trimmed && hasEpoch && !shard.sawEpoch) shard.epoch = epoch;
        shard.sawEpoch |= hasEpoch;
        if (epoch != shard.epoch) return null;
        if (claim) {
            shard.epoch = offset;
            shard.released = false;
            shard.fragments.clear();
            return null;
        }
        if (shard.released) return null;
        shard.released = record.has(7);
        shard.sealed = record.has(11);
        if (!record.has(9)) return record.has(4) ? record.message(4) : null;
        Message fragment = record.message(9);
        var pieces = shard.fragments.computeIfAbsent(fragment.number(1), id -> new TreeMap<>());
        pieces.put(fragment.number(2), fragment.bytes(4));
        if (pieces.size() != fragment.number(3)) return null;
        return new Message(String.join("", shard.fragments.remove(fragment.number(1)).values()));
    }

    private void apply(Topic topic, Mutation mutation) {
        String row = mutation.fields.bytes(3);
        if (mutation.fields.has(5) || row.isEmpty() || row.length() > Short.MAX_VALUE || !topic.holds(row)) return;
        for (Message edit : mutation.edits) {
            long kind = edit.number(1), family = edit.number(2);
            if (kind < PUT || kind > DELETE_FAMILY) return;
            if (!familyNames.containsKey(family) && !(kind == DELETE_FAMILY && family == 0)) return;
        }
        for (Message edit : mutation.edits) {
            long kind = edit.number(1);
            String family = familyNames.get(edit.number(2));
            if (kind == PUT) cells.put(new Cell(row, family, edit.bytes(3)), edit.bytes(5));
            else if (kind <= DELETE_COLUMN) cells.remove(new Cell(row, family, edit.bytes(3)));
            else cells.subMap(new Cell(row, "", ""), new Cell(row + '\0', "", "")).keySet()
                    .removeIf(cell -> family == null || cell.family.equals(family));
        }
    }

    private static byte[] envelope(String record) {
        byte[] envelope = (MAGIC + "\0\0\0\0\1" + record).getBytes(ISO_8859_1);
        return ByteBuffer.wrap(envelope).putInt(4, checksum(envelope)).array();
    }

    private static int checksum(byte[] envelope) {
        var crc = new CRC32();
        crc.update(envelope, 8, envelope.length - 8);
        return (int) crc.getValue();
    }

    private static String unhex(JsonNode hex) { return new String(HexFormat.of().parseHex(hex.asText()), ISO_8859_1); }
    private static String uint(int field, long n) { return n == 0 ? "" : varint(field << 3) + varint(n); }
    private static String bytes(int field, String s) { return varint(field << 3 | 2) + varint(s.length()) + s; }

    private static String varint(long n) {
        return n >>> 7 == 0 ? String.valueOf((char) n) : (char) (n & 127 | 128) + varint(n >>> 7);
    }

    private static String fixed64(int field, long n) {
        byte[] raw = ByteBuffer.allocate(8).order(ByteOrder.LITTLE_ENDIAN).putLong(n).array();
        return varint(field << 3 | 1) + new String(raw, ISO_8859_1);
    }

    private static final class Message {
        private final Map<Integer, Long> numbers = new HashMap<>();
        private final Map<Integer, List<String>> strings = new HashMap<>();

        Message(String encoded) {
            ByteBuffer in = ByteBuffer.wrap(encoded.getBytes(ISO_8859_1)).order(ByteOrder.LITTLE_ENDIAN);
            while (in.hasRemaining()) {
                int tag = (int) readVarint(in), field = tag >>> 3;
                switch (tag & 7) {
                    case 0 -> numbers.put(field, readVarint(in));
                    case 1 -> numbers.put(field, in.getLong());
                    case 2 -> {
                        long length = readVarint(in);
                        if (length < 0 || length > in.remaining()) throw new BufferUnderflowException();
                        int start = in.position(), end = start + (int) length;
                        strings.computeIfAbsent(field, f -> new ArrayList<>()).add(encoded.substring(start, end));
                        in.position(end);
                    }
                    case 5 -> in.getInt();
                    default -> throw new IllegalArgumentException("wire type " + (tag & 7));
                }
            }
        }

        private static long readVarint(ByteBuffer in) {
            long n = 0;
            for (int shift = 0; shift < 64; shift += 7) {
                byte next = in.get();
                n |= (next & 127L) << shift;
                if (next >= 0) return n;
            }
            throw new IllegalArgumentException("varint of more than 10 bytes");
        }

        boolean has(int field) { return strings.containsKey(field); }
        long number(int field) { return numbers.getOrDefault(field, 0L); }
        String bytes(int field) { return has(field) ? strings.get(field).get(strings.get(field).size() - 1) : ""; }
        Message message(int field) { return new Message(bytes(field)); }
        List<Message> messages(int field) {
            return strings.getOrDefault(field, List.of()).stream().map(Message::new).toList();
        }
    }
}
