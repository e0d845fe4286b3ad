package semcache;

import static java.nio.charset.StandardCharsets.UTF_8;

import org.jspecify.annotations.Nullable;

import semcache.transport.Command;

import java.io.ByteArrayOutputStream;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;

/** Builds the arguments of a command. */
final class Arguments {
    private final List<byte[]> values = new ArrayList<>();

    Arguments add(String text) {
        return add(encodeText(text));
    }

    Arguments add(byte[] bytes) {
        values.add(bytes);
        return this;
    }

    Arguments add(long number) {
        return add(Long.toString(number));
    }

    Arguments addAll(Arguments other) {
        values.addAll(other.values);
        return this;
    }

    Arguments addPairs(Map<String, String> pairs) {
        pairs.forEach(this::addOption);
        return this;
    }

    Arguments addFlag(String keyword, boolean isSet) {
        return isSet ? add(keyword) : this;
    }

    /** Adds {@code keyword value}, unless {@code value} is null. */
    Arguments addOption(String keyword, @Nullable Object value) {
        return value == null ? this : add(keyword).add(value.toString());
    }

    Arguments addRepeated(String keyword, Collection<?> items) {
        items.forEach(item -> addOption(keyword, item));
        return this;
    }

    Arguments addScope(Map<String, String> pairs, @Nullable String user) {
        addOption("USER", user);
        pairs.forEach((name, value) -> add("SCOPE").add(name).add(value));
        return this;
    }

    Arguments addVector(Embedding embedding) {
        byte[] vector = embedding.vector();
        return vector == null
                ? this
                : add("FP32").add(vector).addOption("EMBEDDER", embedding.embedderName());
    }

    List<byte[]> toList() {
        return values;
    }

    Command toCommand(String name) {
        return new Command(name, values);
    }

    /** Returns UTF-8 that keeps lone surrogates, which {@code getBytes} would merge with '?'. */
    static byte[] encodeText(String text) {
        for (int index = 0; index < text.length(); index++) {
            if (Character.isSurrogate(text.charAt(index))) {
                var bytes = new ByteArrayOutputStream();
                text.codePoints()
                        .forEach(codePoint -> bytes.writeBytes(encodeCodePoint(codePoint)));
                return bytes.toByteArray();
            }
        }
        return text.getBytes(UTF_8);
    }

    private static byte[] encodeCodePoint(int codePoint) {
        if (Character.getType(codePoint) != Character.SURROGATE) {
            return Character.toString(codePoint).getBytes(UTF_8);
        }
        return new byte[] {
            (byte) 0xED, (byte) (0x80 | (codePoint >> 6 & 0x3F)), (byte) (0x80 | (codePoint & 0x3F))
        };
    }
}
