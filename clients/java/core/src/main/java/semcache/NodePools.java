package semcache;

import semcache.transport.Command;
import semcache.transport.Transport;
import semcache.transport.Transport.NodeConnection;

import java.time.Duration;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;

/** Lends a client's connections to single nodes. It opens them on demand. */
final class NodePools {
    private static final int POOL_SIZE = 4;
    private static final int REPLICA_POOL_SIZE = 16;
    private static final long IDLE_TIMEOUT_NANOS = TimeUnit.SECONDS.toNanos(30);

    /** Each has its own pool, so that a WAIT for a stalled replica cannot delay a renewal. */
    enum Purpose {
        COMMANDS,
        CONFIRMED_WRITES,
        REPLICA_READS
    }

    private record PoolKey(Object node, Purpose purpose) {}

    /** {@code userCount} and {@code usedAt} are guarded by the map's lock on its key. */
    private static final class Pool {
        final Semaphore permits;
        final Deque<NodeConnection> idle = new ConcurrentLinkedDeque<>();
        int userCount;
        long usedAt;

        Pool(Purpose purpose) {
            int size = purpose == Purpose.REPLICA_READS ? REPLICA_POOL_SIZE : POOL_SIZE;
            permits = new Semaphore(size, true);
        }

        void closeIdleConnections() {
            for (NodeConnection connection; (connection = idle.poll()) != null; ) {
                connection.close();
            }
        }
    }

    private final Transport transport;
    private final Duration timeout;
    private final Map<PoolKey, Pool> pools = new ConcurrentHashMap<>();
    private volatile boolean isClosed;

    NodePools(Transport transport, Duration timeout) {
        this.transport = transport;
        this.timeout = timeout;
    }

    /** Returns the reply to {@code command}, or throws its error. */
    Object executeCommand(Object node, Purpose purpose, Command command) {
        List<Command> commands = List.of(command);
        return Replies.requireSuccess(
                useConnection(
                        node,
                        purpose,
                        connection -> connection.executePipeline(commands, timeout).getFirst()));
    }

    /** Closes the connection if {@code task} throws. */
    <T> T useConnection(Object node, Purpose purpose, Function<NodeConnection, T> task) {
        var key = new PoolKey(node, purpose);
        Pool pool = addUsers(key, 1);
        try {
            if (isClosed) {
                throw new SemCacheException("the client is closed", true, null);
            }
            if (!pool.permits.tryAcquire(timeout.toNanos(), TimeUnit.NANOSECONDS)) {
                throw new SemCacheException(
                        "no connection became idle within " + timeout, true, null);
            }
            try {
                return runTask(key, pool, task);
            } finally {
                pool.permits.release();
            }
        } catch (InterruptedException _) {
            throw Futures.restoreInterrupt();
        } finally {
            addUsers(key, -1);
            if (isClosed) {
                pool.closeIdleConnections();
            }
        }
    }

    private <T> T runTask(PoolKey key, Pool pool, Function<NodeConnection, T> task) {
        NodeConnection connection = pool.idle.poll();
        boolean isNew = connection == null;
        if (isNew) {
            connection = transport.openConnection(key.node, timeout);
        }
        try {
            if (isNew && key.purpose == Purpose.REPLICA_READS && transport.isCluster()) {
                var readOnly = List.of(new Arguments().toCommand("READONLY"));
                Replies.requireSuccess(connection.executePipeline(readOnly, timeout).getFirst());
            }
            T result = task.apply(connection);
            pool.idle.push(connection);
            return result;
        } catch (RuntimeException error) {
            connection.close();
            if (error instanceof SemCacheException) {
                // The idle connections have probably failed too.
                pool.closeIdleConnections();
            }
            throw error;
        }
    }

    private Pool addUsers(PoolKey key, int count) {
        return pools.compute(
                key,
                (_, existing) -> {
                    Pool pool = existing != null ? existing : new Pool(key.purpose);
                    pool.userCount += count;
                    pool.usedAt = System.nanoTime();
                    return pool;
                });
    }

    void closeIdlePools() {
        for (PoolKey key : pools.keySet()) {
            pools.computeIfPresent(
                    key,
                    (_, pool) -> {
                        if (pool.userCount > 0
                                || System.nanoTime() - pool.usedAt < IDLE_TIMEOUT_NANOS) {
                            return pool;
                        }
                        pool.closeIdleConnections();
                        return null;
                    });
        }
    }

    void close() {
        isClosed = true;
        pools.values().forEach(Pool::closeIdleConnections);
    }
}
