import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.stream.Collectors;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.thrift.TApplicationException;
import org.apache.thrift.TBase;
import org.apache.thrift.TConfiguration;
import org.apache.thrift.TException;
import org.apache.thrift.TFieldIdEnum;
import org.apache.thrift.protocol.TBinaryProtocol;
import org.apache.thrift.protocol.TCompactProtocol;
import org.apache.thrift.protocol.TProtocol;
import org.apache.thrift.transport.TSocket;
import org.apache.thrift.transport.TTransport;
import org.apache.thrift.transport.TTransportException;
import org.apache.thrift.transport.layered.TFramedTransport;

/** Prints what a Thrift server answers, in a form that is the same on every run. */
abstract class Transcript {
  interface Call {
    void run() throws TException;
  }

  /** The arguments are HOST:PORT, and perhaps buffered or framed and binary or compact. */
  static TProtocol connect(String[] args) throws TException {
    String[] address = args[0].split(":");
    TTransport transport = new TSocket(new TConfiguration(), address[0], Integer.parseInt(address[1]), 120_000);
    transport.open();
    if (List.of(args).contains("framed")) {
      transport = new TFramedTransport(transport);
    }
    return List.of(args).contains("compact") ? new TCompactProtocol(transport) : new TBinaryProtocol(transport);
  }

  static ByteBuffer b(String text) {
    return ByteBuffer.wrap(text.getBytes(StandardCharsets.UTF_8));
  }

  static List<ByteBuffer> list(String... texts) {
    return Arrays.stream(texts).map(Transcript::b).toList();
  }

  static void show(String label, Object... values) {
    System.out.println(label + ": " + text(Arrays.asList(values)).replaceAll("\\d{13}(\\.[0-9a-f]{32})?", "NOW"));
  }

  /** It must fail with one of the service's exceptions. */
  static void fails(String label, Call call) throws TException {
    TException failure = failureOf(label, call);
    if (failure instanceof TApplicationException) {
      throw new TException(label, failure);
    }
    show(label, failure.getClass().getSimpleName());
  }

  /** For where HBase's gateway lets a Java exception escape, so that only the failure itself can be compared. */
  static void refused(String label, Call call) throws TException {
    failureOf(label, call);
    show(label, "refused");
  }

  private static TException failureOf(String label, Call call) throws TTransportException {
    try {
      call.run();
    } catch (TTransportException broken) {
      throw broken;
    } catch (TException failure) {
      return failure;
    }
    throw new AssertionError(label + " did not fail");
  }

  private static String text(Object value) {
    if (value instanceof byte[] bytes) {
      return Bytes.toStringBinary(bytes);
    } else if (value instanceof ByteBuffer buffer) {
      return Bytes.toStringBinary(Bytes.getBytes(buffer));
    } else if (value instanceof List<?> list) {
      return list.stream().map(Transcript::text).collect(Collectors.joining(", ", "[", "]"));
    } else if (value instanceof Map<?, ?> map) {
      return map.entrySet().stream()
          .map(entry -> text(entry.getKey()) + "=" + text(entry.getValue()))
          .sorted()
          .collect(Collectors.joining(", ", "{", "}"));
    }
    return value instanceof TBase<?, ?> struct ? fields(struct) : String.valueOf(value);
  }

  private static <F extends TFieldIdEnum> String fields(TBase<?, F> struct) {
    StringJoiner fields = new StringJoiner(" ", "(", ")");
    for (int id = 1; id <= 20; id++) {
      F field = struct.fieldForId(id);
      if (field != null && struct.isSet(field)) {
        fields.add(field.getFieldName() + "=" + text(struct.getFieldValue(field)));
      }
    }
    return fields.toString();
  }
}
