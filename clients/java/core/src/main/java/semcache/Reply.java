package semcache;

import static java.util.Objects.requireNonNull;

import org.jspecify.annotations.Nullable;

import java.util.Collection;
import java.util.List;

/**
 * A model's answer, with metadata for the cache. Start with {@link #of}.
 *
 * @param text the answer
 * @param tags tags to add to those of the request
 * @param group the answer group, which overrides that of the request
 * @param cost the tokens that each hit adds to {@code tokens-saved}
 * @param isGeneral whether the answer suits every user; see {@link Fallback#USER}
 * @param isStorable false for an error message, a truncated answer or a tool call
 */
public record Reply(
        String text,
        List<String> tags,
        @Nullable String group,
        long cost,
        boolean isGeneral,
        boolean isStorable) {
    /** Copies {@code tags}. */
    public Reply {
        requireNonNull(text, "text");
        tags = List.copyOf(tags);
    }

    /** Returns a complete answer, which will be stored. */
    public static Reply of(String text) {
        return new Reply(text, List.of(), null, 0, false, true);
    }

    /** Returns an answer that reaches the caller and is not stored. */
    public static Reply uncached(String text) {
        return new Reply(text, List.of(), null, 0, false, false);
    }

    /** Returns a copy with these tags, such as the ids of the retrieved documents. */
    public Reply withTags(Collection<String> tags) {
        return new Reply(text, List.copyOf(tags), group, cost, isGeneral, isStorable);
    }

    /** Returns a copy in this answer group. */
    public Reply withGroup(String group) {
        return new Reply(text, tags, group, cost, isGeneral, isStorable);
    }

    /** Returns a copy with this cost in tokens. */
    public Reply withCost(long cost) {
        return new Reply(text, tags, group, cost, isGeneral, isStorable);
    }

    /** Returns a copy that is marked as suitable for every user. */
    public Reply asGeneral() {
        return new Reply(text, tags, group, cost, true, isStorable);
    }
}
