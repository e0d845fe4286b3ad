package semcache;

import org.jspecify.annotations.Nullable;

/** A Redis command failed. Lookups do not throw it: they continue without the cache. */
public sealed class SemCacheException extends RuntimeException permits PartitionException {
    private static final long serialVersionUID = 1;

    private final boolean isOutage;

    /** Creates an exception. See {@link #isOutage}. */
    public SemCacheException(String message, boolean isOutage, @Nullable Throwable cause) {
        super(message, cause);
        this.isOutage = isOutage;
    }

    /** Returns true if Redis is unavailable, and false if it rejected this one request. */
    public boolean isOutage() {
        return isOutage;
    }
}
