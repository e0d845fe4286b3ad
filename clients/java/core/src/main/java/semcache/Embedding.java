package semcache;

import org.jspecify.annotations.Nullable;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/**
 * The result of embedding a question.
 *
 * @param vector little-endian float32 values, or null if the question matches only exactly
 * @param exactOnlyReason {@code unreadable} or {@code truncated}, if that is why there is no vector
 */
record Embedding(
        byte @Nullable [] vector, @Nullable String embedderName, @Nullable String exactOnlyReason) {
    static final Embedding NONE = new Embedding(null, null, null);

    static Embedding fromFloats(float[] values, @Nullable String embedderName) {
        var buffer =
                ByteBuffer.allocate(Float.BYTES * values.length).order(ByteOrder.LITTLE_ENDIAN);
        buffer.asFloatBuffer().put(values);
        return new Embedding(buffer.array(), embedderName, null);
    }
}
