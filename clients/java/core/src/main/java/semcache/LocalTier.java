package semcache;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;

import org.jspecify.annotations.Nullable;

import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.function.Predicate;

/**
 * The hot answers of all of a cache's partitions, in process memory. It serves each only while the
 * subscription to its node proves it current.
 */
final class LocalTier {
    private static final int MAX_TOTAL_BYTES = 16 << 20;
    private static final int MAX_ENTRY_BYTES = MAX_TOTAL_BYTES / 16;

    /** Keys share these counters by hash, which bounds the state for any number of partitions. */
    private static final int VERSION_COUNT = 256;

    /** No message reports that an entry is no longer hot. */
    private static final long MAX_AGE_MILLIS = 10_000;

    /**
     * Where a lookup was sent. The fields date from before it was sent.
     *
     * @param replica the replica that answered, if the primary did not
     * @param version the result of {@link #getVersion}
     */
    record Origin(
            RemoteCache remote,
            Object primary,
            ReplicaMonitor.@Nullable Replica replica,
            long version,
            long startedAt) {
        Object getNode() {
            return replica != null ? replica.address() : primary;
        }
    }

    private record Entry(
            Answer answer,
            RemoteCache remote,
            NodeView view,
            long expiresAt,
            int byteCount,
            AtomicLong hitCount) {}

    final Keyspace keyspace;
    final boolean isEnabled;

    private final Cache<QueryKey, Entry> entries;
    private final AtomicLongArray versions;

    /** The latest deadline of any view, which saves the search while there is no subscription. */
    private volatile long latestValidUntil = System.nanoTime();

    LocalTier(Keyspace keyspace, int capacity) {
        this.keyspace = keyspace;
        isEnabled = capacity > 0;
        versions = new AtomicLongArray(keyspace.isPartitioned() ? VERSION_COUNT : 1);
        // A minimum weight makes one limit bound both the entry count and the bytes.
        int minWeight = Math.max(MAX_TOTAL_BYTES / Math.max(capacity, 1), 1);
        entries =
                Caffeine.newBuilder()
                        .executor(Runnable::run)
                        .maximumWeight(MAX_TOTAL_BYTES)
                        .<QueryKey, Entry>weigher(
                                (_, entry) -> Math.max(entry.byteCount, minWeight))
                        .<QueryKey, Entry>removalListener((_, entry, _) -> collectHits(entry))
                        .build();
    }

    @Nullable Answer findAnswer(String question, CacheOptions options, long now) {
        Entry entry =
                now - latestValidUntil < 0
                        ? entries.getIfPresent(new QueryKey(question, options))
                        : null;
        if (entry == null || now - entry.expiresAt >= 0 || now - entry.view.validUntil >= 0) {
            return null;
        }
        entry.hitCount.incrementAndGet();
        return entry.answer;
    }

    /** Returns a number that each invalidation of this key changes. */
    long getVersion(RemoteCache remote) {
        return versions.get(getVersionIndex(remote.hashCode()));
    }

    private int getVersionIndex(int keyHash) {
        return keyHash & (versions.length() - 1);
    }

    /** A null {@code remote} stands for every key. */
    synchronized void removeEntries(@Nullable RemoteCache remote) {
        if (remote != null) {
            removeMatching(remote.key, _ -> true);
        } else {
            incrementAllVersions();
            entries.invalidateAll();
        }
    }

    private void removeMatching(byte[] key, Predicate<Entry> isSelected) {
        int keyHash = Arrays.hashCode(key);
        versions.incrementAndGet(getVersionIndex(keyHash));
        entries.asMap()
                .values()
                .removeIf(entry ->
                        entry.remote.hashCode() == keyHash
                                && Arrays.equals(entry.remote.key, key)
                                && isSelected.test(entry));
    }

    private void incrementAllVersions() {
        for (int index = 0; index < versions.length(); index++) {
            versions.incrementAndGet(index);
        }
    }

    private void collectHits(Entry entry) {
        long hitCount = entry.hitCount.getAndSet(0);
        if (hitCount > 0) {
            keyspace.client.hitReporter.addHits(entry.remote, entry.answer.id(), hitCount);
        }
    }

    /** The entries that were read from one node, and the state of the subscription there. */
    final class NodeView {
        /** Each key that may have entries in this view, with its primary when they were read. */
        private final Map<RemoteCache, Object> primaries = new ConcurrentHashMap<>();

        private volatile long validUntil = System.nanoTime();
        private boolean isSubscribed;

        Keyspace getKeyspace() {
            return keyspace;
        }

        void addHit(QueryKey key, Response hit, Origin origin) {
            long lifetimeMillis = MAX_AGE_MILLIS;
            for (long limit : new long[] {hit.ttlMillis, hit.refreshInMillis}) {
                lifetimeMillis = limit < 0 ? lifetimeMillis : Math.min(lifetimeMillis, limit);
            }
            long lifetime = TimeUnit.MILLISECONDS.toNanos(lifetimeMillis);
            if (origin.replica != null) {
                // A replica that has lost its primary still answers PING.
                lifetime = Math.min(lifetime, origin.replica.readableUntil() - origin.startedAt);
            }
            int byteCount =
                    2 * (hit.answer.length() + hit.question.length() + key.question().length());
            var entry =
                    new Entry(
                            hit.toAnswer(Layer.LOCAL),
                            origin.remote,
                            this,
                            origin.startedAt + lifetime,
                            byteCount,
                            new AtomicLong());
            synchronized (LocalTier.this) {
                // A message can arrive before the reply that it invalidates.
                if (isSubscribed
                        && getVersion(origin.remote) == origin.version
                        && byteCount <= MAX_ENTRY_BYTES
                        && primaries
                                .computeIfAbsent(origin.remote, _ -> origin.primary)
                                .equals(origin.primary)) {
                    entries.put(key, entry);
                }
            }
        }

        /** Applies a message about {@code key}. An unknown message removes all of its entries. */
        void applyMessage(byte[] key, String message) {
            List<String> words = List.of(message.split(" "));
            boolean hasIds = !words.isEmpty() && words.getFirst().equals("ids");
            Set<String> ids = new HashSet<>(words);
            synchronized (LocalTier.this) {
                removeMatching(
                        key, entry -> !hasIds || ids.contains(Long.toString(entry.answer.id())));
            }
        }

        /**
         * Records that every invalidation has arrived, which allows hits until {@code deadline}.
         */
        void extendValidity(long deadline) {
            synchronized (LocalTier.this) {
                // A pong proves nothing about a key that has moved to another node.
                primaries.forEach((remote, primary) -> {
                    if (!primary.equals(remote.locatePrimary())) {
                        primaries.remove(remote);
                        removeEntries(remote);
                    }
                });
                if (!isSubscribed) {
                    // A lookup in flight may predate the subscription.
                    incrementAllVersions();
                    isSubscribed = true;
                }
                validUntil = deadline;
                if (deadline - latestValidUntil > 0) {
                    latestValidUntil = deadline;
                }
            }
        }

        void markUnsubscribed() {
            synchronized (LocalTier.this) {
                isSubscribed = false;
                validUntil = System.nanoTime();
                entries.asMap().values().removeIf(entry -> entry.view == this);
                primaries.clear();
            }
        }

        boolean isEmpty() {
            return primaries.isEmpty();
        }

        /** Passes on the hits since the last call, and removes expired entries and unused keys. */
        void runMaintenance() {
            long now = System.nanoTime();
            Set<RemoteCache> usedKeys = new HashSet<>();
            synchronized (LocalTier.this) {
                entries.asMap().values().removeIf(entry -> now - entry.expiresAt >= 0);
                for (Entry entry : entries.asMap().values()) {
                    if (entry.view == this) {
                        collectHits(entry);
                        usedKeys.add(entry.remote);
                    }
                }
                primaries.keySet().retainAll(usedKeys);
            }
        }
    }
}
