package semcache;

import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;

/** Logs a service's failures, and after an outage allows one trial request per second. */
final class CircuitBreaker {
    private static final long RETRY_INTERVAL_NANOS = TimeUnit.SECONDS.toNanos(1);

    private final String cacheName;
    private final String service;
    private final CacheListener listener;
    private final AtomicLong retryAt = new AtomicLong();
    private final AtomicLong nextLogAt = new AtomicLong(System.nanoTime());
    private volatile boolean isOpen;

    CircuitBreaker(String cacheName, String service, CacheListener listener) {
        this.cacheName = cacheName;
        this.service = service;
        this.listener = listener;
    }

    boolean allowsRequest() {
        return !isOpen || advanceIfDue(retryAt);
    }

    void recordSuccess() {
        if (isOpen) {
            isOpen = false;
        }
    }

    /** An error that is not an outage concerns one request, and must not affect other callers. */
    void recordFailure(Throwable error, boolean isOutage) {
        retryAt.set(System.nanoTime() + RETRY_INTERVAL_NANOS);
        isOpen = isOutage;
        listener.onFault(cacheName, service);
        if (advanceIfDue(nextLogAt)) {
            String state = isOutage ? "is unavailable" : "rejected a request";
            SemCacheClient.LOGGER.log(
                    System.Logger.Level.WARNING,
                    () -> "cache '%s': %s %s: %s".formatted(cacheName, service, state, error));
        }
    }

    private static boolean advanceIfDue(AtomicLong dueAt) {
        long current = dueAt.get();
        long now = System.nanoTime();
        return now - current >= 0 && dueAt.compareAndSet(current, now + RETRY_INTERVAL_NANOS);
    }
}
