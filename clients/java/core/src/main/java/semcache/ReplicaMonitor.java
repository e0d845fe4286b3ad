package semcache;

import org.jspecify.annotations.Nullable;

import semcache.NodePools.Purpose;
import semcache.transport.Address;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;

/** Finds the replicas whose lag is known to be bounded, by sending ROLE to their primary. */
final class ReplicaMonitor {
    private static final long MAX_LAG_NANOS = TimeUnit.SECONDS.toNanos(3);
    private static final long IDLE_TIMEOUT_NANOS = TimeUnit.SECONDS.toNanos(30);

    /** Until {@code readableUntil}, it has every write that is older than the maximum lag. */
    record Replica(Address address, long readableUntil) {}

    private record OffsetSample(long sentAt, long offset) {}

    private final NodePools pools;
    private final Consumer<Runnable> background;
    private final Map<Object, ReplicaSet> replicaSets = new ConcurrentHashMap<>();

    ReplicaMonitor(NodePools pools, Consumer<Runnable> background) {
        this.pools = pools;
        this.background = background;
    }

    /** Rotates over {@code primary}, for which it returns null, and its readable replicas. */
    @Nullable Replica chooseReplica(Object primary) {
        ReplicaSet replicaSet = replicaSets.computeIfAbsent(primary, ReplicaSet::new);
        long now = System.nanoTime();
        replicaSet.usedAt = now;
        List<Replica> replicas = replicaSet.replicas;
        int index = Math.floorMod(replicaSet.readCount.getAndIncrement(), replicas.size() + 1);
        return index < replicas.size() && now - replicas.get(index).readableUntil < 0
                ? replicas.get(index)
                : null;
    }

    void pollPrimaries() {
        long now = System.nanoTime();
        replicaSets.values().removeIf(replicaSet -> now - replicaSet.usedAt > IDLE_TIMEOUT_NANOS);
        for (ReplicaSet replicaSet : replicaSets.values()) {
            if (replicaSet.pollPermit.tryAcquire()) {
                background.accept(replicaSet::pollPrimary);
            }
        }
    }

    private final class ReplicaSet {
        final AtomicInteger readCount = new AtomicInteger();
        volatile List<Replica> replicas = List.of();
        volatile long usedAt = System.nanoTime();

        /** Guards {@code samples} and {@code hasError}. */
        final Semaphore pollPermit = new Semaphore(1);

        private final Object primary;
        private final Deque<OffsetSample> samples = new ArrayDeque<>();
        private boolean hasError;

        ReplicaSet(Object primary) {
            this.primary = primary;
        }

        void pollPrimary() {
            try {
                long sentAt = System.nanoTime();
                Object reply = pools.executeCommand(primary, Purpose.COMMANDS, Role.COMMAND);
                updateReplicas(Role.parse(reply), sentAt);
                hasError = false;
            } catch (RuntimeException error) {
                replicas = List.of();
                if (!hasError) {
                    SemCacheClient.LOGGER.log(
                            System.Logger.Level.WARNING,
                            () ->
                                    "replicas are not read, as ROLE failed on their primary: "
                                            + error);
                }
                hasError = true;
            } finally {
                pollPermit.release();
            }
        }

        private void updateReplicas(Role role, long sentAt) {
            // After a restart, the earlier offsets are those of another history.
            if (!samples.isEmpty() && role.offset() < samples.getLast().offset) {
                samples.clear();
            }
            samples.add(new OffsetSample(sentAt, role.offset()));
            samples.removeIf(sample -> sentAt - sample.sentAt > MAX_LAG_NANOS);
            List<Replica> readable = new ArrayList<>();
            for (Role.Replica replica : role.replicas()) {
                samples.reversed().stream()
                        .filter(sample -> sample.offset <= replica.acknowledgedOffset())
                        .findFirst()
                        .map(sample ->
                                new Replica(replica.address(), sample.sentAt + MAX_LAG_NANOS))
                        .ifPresent(readable::add);
            }
            replicas = List.copyOf(readable);
        }
    }
}
