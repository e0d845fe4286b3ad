package semcache;

import org.jspecify.annotations.Nullable;

import java.util.Map;

/** Equal for two lookups that have the same result in their own scope. */
record QueryKey(
        String question,
        Map<String, String> scope,
        @Nullable String user,
        @Nullable Double threshold) {
    QueryKey(String question, CacheOptions options) {
        this(question, options.values.scope, options.values.user, options.values.threshold);
    }
}
