package semcache;

import org.jspecify.annotations.Nullable;

/**
 * An answer and its source.
 *
 * @param text the answer
 * @param layer the cache layer that had it, or {@link Layer#MODEL}
 * @param question the stored question; for the model's answer, the one that was asked
 * @param score the cosine similarity of the asked and stored questions; 0 for the model's answer
 * @param id the entry's id, or 0 if the answer is not known to be stored
 * @param reason why the model was called, as in {@link Miss#getReason}; null for a hit
 */
public record Answer(
        String text, Layer layer, String question, double score, long id, @Nullable String reason)
        implements Lookup {
    /** Returns whether the answer came from the cache. */
    public boolean isHit() {
        return layer != Layer.MODEL;
    }
}
