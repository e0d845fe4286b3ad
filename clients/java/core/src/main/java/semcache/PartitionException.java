package semcache;

import java.util.Collections;
import java.util.Map;
import java.util.TreeMap;

/** An operation failed in some or all of several partitions. It is safe to repeat. */
public final class PartitionException extends SemCacheException {
    private static final long serialVersionUID = 1;

    private final TreeMap<String, SemCacheException> errors;

    PartitionException(TreeMap<String, SemCacheException> errors, int keyCount) {
        super(
                "%d of %d partitions failed, such as '%s': %s"
                        .formatted(
                                errors.size(),
                                keyCount,
                                errors.firstKey(),
                                errors.firstEntry().getValue().getMessage()),
                errors.values().stream().anyMatch(SemCacheException::isOutage),
                errors.firstEntry().getValue());
        this.errors = errors;
    }

    /** Returns the error of each Redis key that failed. */
    public Map<String, SemCacheException> getErrors() {
        return Collections.unmodifiableMap(errors);
    }
}
