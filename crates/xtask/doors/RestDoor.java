import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonToken;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.URI;
import org.apache.hadoop.hbase.rest.model.CellModel;
import org.apache.hadoop.hbase.rest.model.CellSetModel;
import org.apache.hadoop.hbase.rest.model.RowModel;

/** A scan is a GET of a range, because HBase's stateless scan fetches only ten rows at a time. */
final class RestDoor implements Door {
    private static final JsonFactory JSON = new JsonFactory();
    private final String root;
    private final boolean isJson;

    RestDoor(String address, boolean isJson) {
        root = "http://" + address + "/";
        this.isJson = isJson;
    }

    @Override
    public void get(String table, int row) throws IOException {
        check(call(table + "/" + Data.name(row), null), new Data.Check(row, 1));
    }

    @Override
    public void put(String table, int[] rows) throws IOException {
        call(table + "/rows", isJson ? json(rows) : protobuf(rows));
    }

    @Override
    public void scan(String table, int first, int count) throws IOException {
        check(call(table + "/" + Data.name(first) + "," + Data.name(first + count), null), new Data.Check(first, count));
    }

    /** A GET, or with a body a PUT. The connection is kept for the next. */
    private byte[] call(String path, byte[] body) throws IOException {
        var http = (HttpURLConnection) URI.create(root + path).toURL().openConnection(Proxy.NO_PROXY);
        String type = isJson ? "application/json" : "application/x-protobuf";
        http.setReadTimeout(Doors.TIMEOUT_MS);
        http.setRequestProperty("Accept", type);
        if (body != null) {
            http.setRequestMethod("PUT");
            http.setRequestProperty("Content-Type", type);
            http.setDoOutput(true);
            http.getOutputStream().write(body);
        }
        if (http.getResponseCode() != 200) throw new IOException(path + " gave " + http.getResponseCode());
        try (var reply = http.getInputStream()) {
            return reply.readAllBytes();
        }
    }

    private static byte[] json(int[] rows) throws IOException {
        var body = new ByteArrayOutputStream(rows.length * 2000);
        try (var out = JSON.createGenerator(body)) {
            out.writeStartObject();
            out.writeArrayFieldStart("Row");
            for (int row : rows) {
                out.writeStartObject();
                out.writeBinaryField("key", Data.key(row));
                out.writeArrayFieldStart("Cell");
                for (int field = 0; field < Data.FIELDS; field++) {
                    out.writeStartObject();
                    out.writeBinaryField("column", Data.COLUMNS[field]);
                    out.writeBinaryField("$", Data.value(row, field));
                    out.writeEndObject();
                }
                out.writeEndArray();
                out.writeEndObject();
            }
            out.writeEndArray();
            out.writeEndObject();
        }
        return body.toByteArray();
    }

    private static byte[] protobuf(int[] rows) {
        var set = new CellSetModel();
        for (int row : rows) {
            var cells = new RowModel(Data.key(row));
            for (int field = 0; field < Data.FIELDS; field++) {
                cells.addCell(new CellModel(Data.COLUMNS[field], Data.value(row, field)));
            }
            set.addRow(cells);
        }
        return set.createProtobufOutput();
    }

    private void check(byte[] reply, Data.Check check) throws IOException {
        if (isJson) {
            checkJson(reply, check);
        } else {
            for (var row : ((CellSetModel) new CellSetModel().getObjectFromMessage(reply)).getRows()) {
                for (var cell : row.getCells()) check.cell(cell.getColumn(), cell.getValue());
                check.row(row.getKey());
            }
        }
        check.end();
    }

    private static void checkJson(byte[] reply, Data.Check check) throws IOException {
        byte[] key = null, column = null, value = null;
        int depth = 0;
        try (var in = JSON.createParser(reply)) {
            for (var token = in.nextToken(); token != null; token = in.nextToken()) {
                if (token == JsonToken.VALUE_STRING) {
                    switch (in.currentName()) {
                        case "key" -> key = in.getBinaryValue();
                        case "column" -> column = in.getBinaryValue();
                        default -> value = in.getBinaryValue();
                    }
                } else if (token == JsonToken.START_OBJECT) {
                    depth++;
                } else if (token == JsonToken.END_OBJECT) {
                    if (depth == 3) check.cell(column, value);
                    if (depth == 2) check.row(key);
                    depth--;
                }
            }
        }
    }
}
