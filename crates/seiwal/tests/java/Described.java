import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** A part of a random operation, with the text that a report shows for it. */
record Described<T>(T value, String text) {
    /** Describes the value as {@code name(argument, argument)}. */
    static <T> Described<T> of(T value, String name, Object... arguments) {
        return new Described<>(
                value, Stream.of(arguments).map(String::valueOf).collect(Collectors.joining(", ", name + "(", ")")));
    }

    static <T> List<T> values(List<Described<T>> parts) {
        return parts.stream().map(Described::value).toList();
    }

    @Override
    public String toString() {
        return text;
    }
}
