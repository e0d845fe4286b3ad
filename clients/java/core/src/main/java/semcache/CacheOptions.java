package semcache;

import static java.util.Objects.requireNonNull;

import org.jspecify.annotations.Nullable;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * The options of a request, or the defaults of a cache. It is immutable: each method returns a
 * copy.
 *
 * {@snippet :
 * var options = CacheOptions.create().scope("tenant", "acme").user(userId).tags("promo");
 * }
 */
public final class CacheOptions {
    private static final CacheOptions EMPTY = new CacheOptions(new Values());

    /** Null is unset. No instance changes after it is passed to the constructor. */
    static final class Values {
        Map<String, String> scope = Map.of();
        List<String> tags = List.of();
        @Nullable String user;
        @Nullable String group;
        @Nullable Duration ttl;
        @Nullable Double threshold;
        @Nullable Boolean isShared;
        @Nullable Mode mode;
        @Nullable Fallback fallback;

        @Nullable String question;
        @Nullable String promptVersion;
        @Nullable Boolean hasHistoryFallback;
        @Nullable Boolean hasDocumentTags;
        @Nullable Boolean hasDocumentGroup;
        @Nullable Predicate<String> isGeneral;

        /** The FALLBACK names that a chat adapter chose, in place of those of {@code fallback}. */
        @Nullable List<String> fallbackNames;

        @Nullable Boolean isOnlyPinned;

        private void overrideWith(Values other) {
            if (scope.isEmpty()) {
                scope = other.scope;
            } else if (!other.scope.isEmpty()) {
                scope = new TreeMap<>(scope);
                scope.putAll(other.scope);
            }
            tags = tags.isEmpty() ? other.tags : concatenate(tags, other.tags);
            user = selectValue(other.user, user);
            group = selectValue(other.group, group);
            ttl = selectValue(other.ttl, ttl);
            threshold = selectValue(other.threshold, threshold);
            isShared = selectValue(other.isShared, isShared);
            mode = selectValue(other.mode, mode);
            fallback = selectValue(other.fallback, fallback);
            question = selectValue(other.question, question);
            promptVersion = selectValue(other.promptVersion, promptVersion);
            hasHistoryFallback = selectValue(other.hasHistoryFallback, hasHistoryFallback);
            hasDocumentTags = selectValue(other.hasDocumentTags, hasDocumentTags);
            hasDocumentGroup = selectValue(other.hasDocumentGroup, hasDocumentGroup);
            isGeneral = selectValue(other.isGeneral, isGeneral);
            fallbackNames = selectValue(other.fallbackNames, fallbackNames);
            isOnlyPinned = selectValue(other.isOnlyPinned, isOnlyPinned);
        }

        private static <T> @Nullable T selectValue(@Nullable T override, @Nullable T base) {
            return override != null ? override : base;
        }
    }

    final Values values;

    private CacheOptions(Values values) {
        this.values = values;
    }

    /** Returns options with nothing set. */
    public static CacheOptions create() {
        return EMPTY;
    }

    /**
     * Adds an input that changes the answer. A lookup matches only entries with the same pairs.
     *
     * @param value text, a number, a boolean, an enum, a UUID, a LocalDate, or a List or Map of
     *     those
     * @throws IllegalArgumentException if {@code name} is "user", or {@code value} has another type
     * @throws NullPointerException if {@code value} is null
     */
    public CacheOptions scope(String name, Object value) {
        return copyWith(copy -> copy.scope = ScopeEncoder.addPair(copy.scope, name, value));
    }

    /** Makes the scope private to the user with this {@code id}: a string, an integer or a UUID. */
    public CacheOptions user(Object id) {
        return copyWith(copy -> copy.user = ScopeEncoder.encodeUser(id));
    }

    /** Adds tags by which {@link SemCache#invalidate} can select the entry. */
    public CacheOptions tags(String... tags) {
        return copyWith(copy -> copy.tags = concatenate(copy.tags, List.of(tags)));
    }

    /**
     * Names the answer group. The entries of one group in one scope have interchangeable answers.
     */
    public CacheOptions group(String name) {
        return copyWith(copy -> copy.group = requireNonNull(name, "name"));
    }

    /** Sets the entry's lifetime, rounded up to seconds. Zero is no expiry. */
    public CacheOptions ttl(Duration ttl) {
        if (ttl.isNegative()) {
            throw new IllegalArgumentException("ttl is " + ttl + ", expected zero or more");
        }
        return copyWith(copy -> copy.ttl = ttl);
    }

    /** Sets the minimum cosine similarity of a semantic hit, from 0 to 1. */
    public CacheOptions threshold(double threshold) {
        if (!(threshold >= 0 && threshold <= 1)) {
            throw new IllegalArgumentException("threshold is " + threshold + ", expected 0 to 1");
        }
        return copyWith(copy -> copy.threshold = threshold);
    }

    /** Sets whether to store an answer with no user even if it looks personal. */
    public CacheOptions shared(boolean isShared) {
        return copyWith(copy -> copy.isShared = isShared);
    }

    /** Sets the rollout mode. The default is {@link Mode#NORMAL}. */
    public CacheOptions mode(Mode mode) {
        return copyWith(copy -> copy.mode = requireNonNull(mode, "mode"));
    }

    /** Sets the wider scopes that a lookup reads. The default is {@link Fallback#NONE}. */
    public CacheOptions fallback(Fallback fallback) {
        return copyWith(copy -> copy.fallback = requireNonNull(fallback, "fallback"));
    }

    /** For chat adapters: names the question inside the last user message. */
    public CacheOptions question(String question) {
        return copyWith(copy -> copy.question = requireNonNull(question, "question"));
    }

    /**
     * For chat adapters: replaces the system prompt, and the text around the question, in the key.
     * Anything in them that changes the answer must then be in the scope or the user.
     */
    public CacheOptions promptVersion(String version) {
        return copyWith(copy -> copy.promptVersion = requireNonNull(version, "version"));
    }

    /** For chat adapters: lets a self-contained later question hit the answers to first turns. */
    public CacheOptions historyFallback(boolean isEnabled) {
        return copyWith(copy -> copy.hasHistoryFallback = isEnabled);
    }

    /** For chat adapters: tags an entry with the ids of the retrieved documents. */
    public CacheOptions documentTags(boolean isEnabled) {
        return copyWith(copy -> copy.hasDocumentTags = isEnabled);
    }

    /** For chat adapters: uses the id of the first retrieved document as the answer group. */
    public CacheOptions documentGroup(boolean isEnabled) {
        return copyWith(copy -> copy.hasDocumentGroup = isEnabled);
    }

    /**
     * For chat adapters: decides from its text whether an answer suits every user. See {@link
     * Fallback#USER}.
     */
    public CacheOptions generalIf(Predicate<String> isGeneral) {
        return copyWith(copy -> copy.isGeneral = requireNonNull(isGeneral, "isGeneral"));
    }

    /** Returns these options with those that {@code overrides} sets. Scopes and tags are merged. */
    public CacheOptions overrideWith(CacheOptions overrides) {
        if (this == EMPTY || overrides == EMPTY) {
            return this == EMPTY ? overrides : this;
        }
        return copyWith(copy -> copy.overrideWith(overrides.values));
    }

    CacheOptions copyWith(Consumer<Values> change) {
        var copy = new Values();
        copy.overrideWith(values);
        change.accept(copy);
        return new CacheOptions(copy);
    }

    Mode getMode() {
        return values.mode == null ? Mode.NORMAL : values.mode;
    }

    /** To ignore a prompt version would serve the answers of another version. */
    CacheOptions requireNoPromptOptions() {
        if (values.question != null || values.promptVersion != null) {
            throw new IllegalArgumentException(
                    "question and promptVersion apply only to a chat adapter: use scope(name, value) here");
        }
        return this;
    }

    /** Returns the arguments that GET and FETCH share. */
    Arguments buildQuery(String question, Embedding embedding) {
        var query =
                new Arguments()
                        .add(question)
                        .addVector(embedding)
                        .addScope(values.scope, values.user)
                        .addOption("THRESHOLD", values.threshold);
        if (values.fallbackNames != null) {
            query.addRepeated("FALLBACK", values.fallbackNames);
        } else if (values.user != null
                && values.fallback != null
                && values.fallback != Fallback.NONE) {
            query.addOption("FALLBACK", "user")
                    .addFlag("ONLYPINNED", values.fallback == Fallback.FAQ);
        }
        return query.addFlag("ONLYPINNED", Boolean.TRUE.equals(values.isOnlyPinned));
    }

    static <T> List<T> concatenate(List<T> first, List<T> second) {
        return Stream.concat(first.stream(), second.stream()).distinct().toList();
    }
}
