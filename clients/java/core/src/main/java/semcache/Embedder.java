package semcache;

import static java.util.Objects.requireNonNull;

import org.jspecify.annotations.Nullable;

/**
 * Converts a question to a vector. It is called on a background thread, only after an exact miss.
 */
@FunctionalInterface
public interface Embedder {
    /**
     * Returns the vector of {@code text}, or an empty array if the model cannot read it. The
     * question then matches only in the exact layer.
     */
    float[] embed(String text);

    /**
     * Returns the name by which the module rejects the vectors of other models, or null for none.
     */
    default @Nullable String getName() {
        return null;
    }

    /** Names an embedder. Include in {@code name} every option that changes its vectors. */
    static Embedder named(String name, Embedder embedder) {
        requireNonNull(name, "name");
        return new Embedder() {
            @Override
            public float[] embed(String text) {
                return embedder.embed(text);
            }

            @Override
            public String getName() {
                return name;
            }
        };
    }
}
