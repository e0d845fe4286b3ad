package semcache;

/** Observes a cache, for metrics. Its methods run on the request's thread, and must not throw. */
public interface CacheListener {
    /** Reports a hit, and the duration of its lookup. */
    default void onHit(String cacheName, Layer layer, long durationNanos) {}

    /** Reports a miss, and the duration of its lookup, which excludes the model call. */
    default void onMiss(String cacheName, String reason, long durationNanos) {}

    /** Reports a failure of {@code service}, which is {@code redis} or {@code embedder}. */
    default void onFault(String cacheName, String service) {}
}
