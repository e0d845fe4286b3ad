package semcache;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;

import java.util.Map;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;

/** Registers a partition before an answer is generated for it, and remembers that for a minute. */
final class PartitionJoiner {
    private static final long JOIN_VALIDITY_NANOS = TimeUnit.SECONDS.toNanos(60);
    private static final long PRUNE_INTERVAL_NANOS = TimeUnit.SECONDS.toNanos(10);
    private static final int MAX_REMEMBERED_JOINS = 1 << 16;

    /** Well below the idle time after which a partition is pruned, and so misses invalidations. */
    private static final long MAX_GENERATION_NANOS = TimeUnit.MINUTES.toNanos(30);

    /** Comparisons of {@link System#nanoTime} values hold for differences of up to 292 years. */
    private static final long UNLIMITED_NANOS = Long.MAX_VALUE / 2;

    private final Keyspace keyspace;
    private final PartitionRegistry registry;
    private final CircuitBreaker breaker;
    private final Cache<String, Long> joinTimes =
            Caffeine.newBuilder()
                    .executor(Runnable::run)
                    .maximumSize(MAX_REMEMBERED_JOINS)
                    .expireAfterWrite(JOIN_VALIDITY_NANOS, TimeUnit.NANOSECONDS)
                    .build();
    private final Map<String, CompletableFuture<Long>> runningJoins = new ConcurrentHashMap<>();
    private final Semaphore prunePermit = new Semaphore(1);
    private volatile long nextPruneAt = System.nanoTime();

    PartitionJoiner(Keyspace keyspace, PartitionRegistry registry, CacheListener listener) {
        this.keyspace = keyspace;
        this.registry = registry;
        breaker = new CircuitBreaker(keyspace.name, "redis", listener);
    }

    /** As {@link #joinPartition}, but logs a failure. No answer may be stored after one. */
    OptionalLong tryJoinPartition(RemoteCache remote) {
        OptionalLong deadline = findStoreDeadline(remote);
        try {
            return deadline.isEmpty() && breaker.allowsRequest()
                    ? OptionalLong.of(joinPartition(remote))
                    : deadline;
        } catch (SemCacheException _) {
            return OptionalLong.empty();
        }
    }

    /** Returns the {@link System#nanoTime} until which an answer that starts now can be stored. */
    long joinPartition(RemoteCache remote) {
        return findStoreDeadline(remote).orElseGet(() -> Futures.awaitUnchecked(startJoin(remote)));
    }

    private OptionalLong findStoreDeadline(RemoteCache remote) {
        long now = System.nanoTime();
        if (!keyspace.isPartitioned()) {
            return OptionalLong.of(now + UNLIMITED_NANOS);
        }
        Long joinedAt = joinTimes.getIfPresent(remote.name);
        return joinedAt != null && now - joinedAt < JOIN_VALIDITY_NANOS
                ? OptionalLong.of(joinedAt + MAX_GENERATION_NANOS)
                : OptionalLong.empty();
    }

    /** Concurrent callers share a join, which has its own thread so that none can cancel it. */
    private CompletableFuture<Long> startJoin(RemoteCache remote) {
        var join =
                runningJoins.computeIfAbsent(
                        remote.name, _ -> Futures.runOnVirtualThread(() -> runJoin(remote)));
        return join.whenComplete((_, _) -> runningJoins.remove(remote.name, join));
    }

    private long runJoin(RemoteCache remote) {
        long startedAt = System.nanoTime();
        try {
            registry.registerPartition(remote);
        } catch (SemCacheException error) {
            breaker.recordFailure(error, error.isOutage());
            throw error;
        }
        breaker.recordSuccess();
        joinTimes.put(remote.name, startedAt);
        if (startedAt - nextPruneAt >= 0 && prunePermit.tryAcquire()) {
            nextPruneAt = startedAt + PRUNE_INTERVAL_NANOS;
            keyspace.client.runOnVirtualThread(this::pruneOrLog);
        }
        return startedAt + MAX_GENERATION_NANOS;
    }

    private void pruneOrLog() {
        try {
            registry.prunePartitions();
        } catch (RuntimeException error) {
            SemCacheClient.LOGGER.log(
                    System.Logger.Level.WARNING,
                    () ->
                            "cache '"
                                    + keyspace.name
                                    + "': idle partitions were not pruned: "
                                    + error);
        } finally {
            prunePermit.release();
        }
    }
}
