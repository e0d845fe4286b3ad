package semcache.transport;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.util.Objects.requireNonNull;

import org.apache.commons.pool2.PooledObjectFactory;
import org.jspecify.annotations.Nullable;

import redis.clients.jedis.CommandArguments;
import redis.clients.jedis.Connection;
import redis.clients.jedis.ConnectionFactory;
import redis.clients.jedis.ConnectionPool;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.JedisClientConfig;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.RedisClusterClient;
import redis.clients.jedis.RedisSentinelClient;
import redis.clients.jedis.UnifiedJedis;
import redis.clients.jedis.exceptions.JedisClusterException;
import redis.clients.jedis.exceptions.JedisDataException;
import redis.clients.jedis.exceptions.JedisException;
import redis.clients.jedis.exceptions.JedisRedirectionException;
import redis.clients.jedis.util.Pool;

import semcache.SemCacheException;

import java.net.SocketTimeoutException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.NoSuchElementException;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.function.BiConsumer;

/**
 * Sends commands through the application's Jedis client, which it never closes. The cache's timeout
 * applies whatever the client's own timeouts, retries and pool size are.
 */
public final class JedisTransport implements Transport {
    /** A write has no timeout, so one on the caller's thread must fit the socket's buffer. */
    static final int MAX_INLINE_BYTES = 8192;

    private static final int MAX_CLIENT_THREADS = 8;

    /** An interrupt ends this wait. If it expired instead, the pool could spin. */
    private static final Duration UNLIMITED_WAIT = Duration.ofDays(30);

    private static final Object NEEDS_CLIENT = new Object();

    /**
     * While a pool fills, the client's own methods spin. On virtual threads they would occupy every
     * carrier, so that the threads that open the connections could never finish.
     */
    static final ThreadFactory PLATFORM_THREADS =
            Thread.ofPlatform()
                    .daemon()
                    .inheritInheritableThreadLocals(false)
                    .name("semcache-jedis-", 0)
                    .factory();

    private final UnifiedJedis client;
    private final ThreadPoolExecutor clientThreads =
            new ThreadPoolExecutor(
                    MAX_CLIENT_THREADS,
                    MAX_CLIENT_THREADS,
                    10,
                    TimeUnit.SECONDS,
                    new LinkedBlockingQueue<>(),
                    PLATFORM_THREADS);

    /** Null outside a Cluster. */
    private final @Nullable JedisSlotMap slotMap;

    private JedisTransport(UnifiedJedis client) {
        this.client = client;
        clientThreads.allowCoreThreadTimeOut(true);
        slotMap = client instanceof RedisClusterClient cluster ? new JedisSlotMap(cluster) : null;
    }

    /**
     * Uses a {@link RedisClient}, a {@link RedisSentinelClient} or a {@link RedisClusterClient}.
     *
     * @throws IllegalArgumentException if {@code client} has another type
     */
    public static JedisTransport from(UnifiedJedis client) {
        if (client instanceof RedisClient
                || client instanceof RedisSentinelClient
                || client instanceof RedisClusterClient) {
            return new JedisTransport(client);
        }
        throw new IllegalArgumentException(
                "client is a "
                        + client.getClass().getName()
                        + ", expected RedisClient, RedisSentinelClient or RedisClusterClient");
    }

    @Override
    public @Nullable Object execute(
            String command, byte[] key, List<byte[]> arguments, Duration timeout) {
        long deadline = System.nanoTime() + timeout.toNanos();
        byte[] name = command.getBytes(US_ASCII);
        var commandArguments = new CommandArguments(() -> name).key(key);
        long byteCount = 0;
        for (byte[] argument : arguments) {
            commandArguments.add(argument);
            byteCount += argument.length;
        }
        Pool<Connection> pool = findPool(key);
        Object reply = NEEDS_CLIENT;
        try {
            // A handoff to another thread costs about as much as the command, so it is for the
            // cases that can block for longer than a read.
            if (pool != null && byteCount <= MAX_INLINE_BYTES && pool.getNumIdle() > 0) {
                reply = tryOnPool(pool, Duration.ZERO, commandArguments, timeout);
            }
            if (pool != null && reply == NEEDS_CLIENT) {
                reply =
                        Failures.callWithDeadline(
                                () -> tryOnPool(pool, UNLIMITED_WAIT, commandArguments, timeout),
                                Thread::startVirtualThread,
                                deadline,
                                JedisTransport::convertError);
            }
            if (reply == NEEDS_CLIENT) {
                reply =
                        Failures.callWithDeadline(
                                () -> executeWithClient(key, commandArguments),
                                clientThreads,
                                deadline,
                                JedisTransport::convertError);
            }
            return flattenMap(reply);
        } catch (SemCacheException error) {
            if (slotMap != null && error.isOutage()) {
                // The timeout usually ends the client's retries before they refresh the topology.
                slotMap.startReload();
            }
            throw error;
        }
    }

    /**
     * Returns {@link #NEEDS_CLIENT} after a redirection, or if the pool has no usable connection.
     */
    private static @Nullable Object tryOnPool(
            Pool<Connection> pool, Duration maxWait, CommandArguments command, Duration timeout) {
        try {
            return executeOnPool(pool, maxWait, command, timeout);
        } catch (JedisRedirectionException | NoSuchElementException _) {
            return NEEDS_CLIENT;
        } catch (Exception error) {
            if (error instanceof InterruptedException || Thread.currentThread().isInterrupted()) {
                Thread.currentThread().interrupt();
                throw Failures.createCancellation();
            }
            if (error instanceof JedisDataException
                    || error.getCause() instanceof SocketTimeoutException) {
                throw convertError(error);
            }
            return NEEDS_CLIENT;
        }
    }

    private static @Nullable Object executeOnPool(
            Pool<Connection> pool, Duration maxWait, CommandArguments command, Duration timeout)
            throws Exception {
        Connection connection = pool.borrowObject(maxWait);
        connection.setHandlingPool((ConnectionPool) pool);
        int clientTimeout = connection.getSoTimeout();
        try {
            connection.setSoTimeout((int) timeout.toMillis());
            return connection.executeCommand(command);
        } finally {
            if (connection.isBroken()) {
                PLATFORM_THREADS.newThread(() -> discardConnections(pool, connection)).start();
            } else {
                try (connection) {
                    connection.setSoTimeout(clientTimeout);
                }
            }
        }
    }

    /** This blocks, as the pool opens a replacement. */
    private static void discardConnections(Pool<Connection> pool, Connection broken) {
        try (broken) {
            // The idle connections have probably failed too.
            pool.clear();
        } catch (JedisException _) {
            // The next command reports the outage.
        }
    }

    private @Nullable Object executeWithClient(byte[] key, CommandArguments command) {
        Object reply = client.executeCommand(command);
        if (slotMap != null) {
            slotMap.updatePrimary(key);
        }
        return reply;
    }

    private static SemCacheException convertError(Throwable error) {
        if (error instanceof SemCacheException converted) {
            return converted;
        }
        return error instanceof JedisDataException && !(error instanceof JedisClusterException)
                ? Failures.convertErrorReply(error)
                : Failures.createOutage(error);
    }

    static @Nullable Object flattenMap(@Nullable Object reply) {
        if (!(reply instanceof List<?> entries)
                || entries.isEmpty()
                || !(entries.getFirst() instanceof Map.Entry)) {
            return reply;
        }
        List<@Nullable Object> items = new ArrayList<>(2 * entries.size());
        for (Object item : entries) {
            var entry = (Map.Entry<?, ?>) item;
            items.add(entry.getKey());
            items.add(entry.getValue());
        }
        return items;
    }

    private @Nullable Pool<Connection> findPool(byte[] key) {
        if (slotMap == null) {
            return findAnyPool();
        }
        var primary = slotMap.findPrimary(key);
        return primary == null ? null : primary.pool();
    }

    /** Outside a Cluster, this is the pool of the only primary. */
    private @Nullable Pool<Connection> findAnyPool() {
        if (client instanceof RedisClient standalone) {
            return standalone.getPool();
        }
        Map<?, ? extends Pool<Connection>> pools =
                client instanceof RedisClusterClient cluster
                        ? cluster.getClusterNodes()
                        : ((RedisSentinelClient) client).getPrimaryNodesConnectionMap();
        return pools.values().stream().findFirst().orElse(null);
    }

    @Override
    public boolean isCluster() {
        return slotMap != null;
    }

    @Override
    public @Nullable Object locateNode(byte[] key) {
        if (slotMap == null) {
            return findAnyPool();
        }
        var primary = slotMap.findPrimary(key);
        return primary == null ? null : primary.address();
    }

    @Override
    public void refreshTopology(Duration timeout) {
        if (slotMap != null) {
            long deadline = System.nanoTime() + timeout.toNanos();
            Failures.awaitResult(slotMap.startReload(), deadline, Failures::createOutage);
        }
    }

    @Override
    public NodeConnection openConnection(Object node, Duration timeout) {
        return Failures.openWithTimeout(() -> new JedisNodeConnection(connectNode(node)), timeout);
    }

    @Override
    public Subscription openSubscription(
            Object node, BiConsumer<byte[], String> listener, Duration timeout) {
        return new JedisSubscription(connectNode(node), listener, timeout);
    }

    /** The connection has the client's settings, and takes no capacity from its pool. */
    private Connection connectNode(Object node) {
        try {
            return (Connection) findFactory(node).makeObject().getObject();
        } catch (Exception error) {
            throw Failures.createOutage(error);
        }
    }

    private PooledObjectFactory<?> findFactory(Object node) {
        if (!(node instanceof Address address)) {
            return ((Pool<?>) node).getFactory();
        }
        if (client instanceof RedisClusterClient cluster
                && cluster.getClusterNodes().get(address.toString()) instanceof Pool<?> pool) {
            return pool.getFactory();
        }
        JedisClientConfig settings =
                PrivateFields.readField(
                        requireNonNull(findAnyPool()).getFactory(),
                        ConnectionFactory.class,
                        "clientConfig",
                        JedisClientConfig.class);
        return new ConnectionFactory(new HostAndPort(address.host(), address.port()), settings);
    }

    @Override
    public void close() {}
}
