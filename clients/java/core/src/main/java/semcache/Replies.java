package semcache;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import org.jspecify.annotations.Nullable;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** Reads the replies of a pipeline, in which an error is a {@link SemCacheException}. */
final class Replies {
    private Replies() {}

    static Object requireSuccess(@Nullable Object reply) {
        if (reply instanceof SemCacheException error) {
            throw error;
        }
        return requireNonNull(reply, "the reply is nil");
    }

    /** Throws the error of a single key, or else a {@link PartitionException} with all errors. */
    static void requireAllSucceeded(
            List<RemoteCache> caches, Map<RemoteCache, SemCacheException> errors) {
        if (errors.isEmpty()) {
            return;
        }
        var errorsByKey = new TreeMap<String, SemCacheException>();
        errors.forEach((remote, error) -> errorsByKey.put(remote.name, error));
        throw caches.size() == 1
                ? errorsByKey.firstEntry().getValue()
                : new PartitionException(errorsByKey, caches.size());
    }

    static boolean hasErrorCode(@Nullable Object reply, String code) {
        return reply instanceof SemCacheException error
                && error.getMessage().startsWith(code + " ");
    }

    static List<?> parseList(@Nullable Object reply) {
        return (List<?>) requireSuccess(reply);
    }

    static String parseText(@Nullable Object reply) {
        return reply instanceof byte[] bytes ? new String(bytes, UTF_8) : String.valueOf(reply);
    }

    /** Parses an integer that is sent as a string, or in RESP3 possibly as a double. */
    static long parseLong(@Nullable Object reply) {
        return reply instanceof Number number
                ? number.longValue()
                : Long.parseLong(parseText(reply));
    }

    static Map<String, String> parseMap(@Nullable Object reply) {
        List<?> items = parseList(reply);
        Map<String, String> map = new LinkedHashMap<>();
        for (int index = 0; index < items.size(); index += 2) {
            map.put(parseText(items.get(index)), parseText(items.get(index + 1)));
        }
        return map;
    }
}
