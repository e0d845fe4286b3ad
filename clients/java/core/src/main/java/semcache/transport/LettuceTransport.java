package semcache.transport;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.util.Objects.requireNonNull;

import io.lettuce.core.AbstractRedisClient;
import io.lettuce.core.RedisChannelHandler;
import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisCommandExecutionException;
import io.lettuce.core.RedisConnectionStateListener;
import io.lettuce.core.api.StatefulConnection;
import io.lettuce.core.api.StatefulRedisConnection;
import io.lettuce.core.cluster.RedisClusterClient;
import io.lettuce.core.cluster.RedisClusterURIUtil;
import io.lettuce.core.cluster.SlotHash;
import io.lettuce.core.cluster.api.StatefulRedisClusterConnection;
import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.protocol.AsyncCommand;
import io.lettuce.core.protocol.CommandArgs;
import io.lettuce.core.protocol.ProtocolKeyword;

import org.jspecify.annotations.Nullable;

import semcache.SemCacheException;

import java.net.URI;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BiConsumer;

/**
 * Sends lookups through one Lettuce connection, on which it never blocks. Its creation waits up to
 * five seconds for that connection, and succeeds even if Redis is down.
 */
public final class LettuceTransport implements Transport {
    private static final ByteArrayCodec CODEC = ByteArrayCodec.INSTANCE;

    /**
     * Lettuce would wait a minute for the handshake of a server that accepts and does not reply.
     */
    private static final long CONNECT_TIMEOUT_SECONDS = 5;

    private record Keyword(String text) implements ProtocolKeyword {
        @Override
        public byte[] getBytes() {
            return text.getBytes(US_ASCII);
        }

        @Override
        public String toString() {
            return text;
        }
    }

    private final AbstractRedisClient client;
    private final LettuceConnector connector;
    private final boolean ownsClient;
    private final boolean ownsConnection;
    private volatile @Nullable CompletableFuture<StatefulConnection<byte[], byte[]>> connection;
    private CompletableFuture<Void> refresh = CompletableFuture.completedFuture(null);
    private boolean isClosed;

    /** Identifies the node outside a Cluster, as Sentinel can name another on each reconnect. */
    private final AtomicLong disconnectCount = new AtomicLong();

    private final RedisConnectionStateListener disconnectListener =
            new RedisConnectionStateListener() {
                @Override
                public void onRedisDisconnected(RedisChannelHandler<?, ?> handler) {
                    disconnectCount.incrementAndGet();
                }
            };

    // Each command brings its own codec, so that of a shared connection is never used.
    @SuppressWarnings("unchecked")
    private LettuceTransport(
            AbstractRedisClient client,
            boolean ownsClient,
            @Nullable StatefulConnection<?, ?> sharedConnection) {
        this.client = requireNonNull(client, "client");
        connector = new LettuceConnector(client);
        this.ownsClient = ownsClient;
        ownsConnection = sharedConnection == null;
        if (sharedConnection != null) {
            sharedConnection.addListener(disconnectListener);
            connection =
                    CompletableFuture.completedFuture(
                            (StatefulConnection<byte[], byte[]>) sharedConnection);
        } else {
            // The first connection of a JVM can take longer than a command's timeout.
            // If it fails, the first command tries again and reports the error.
            startConnecting().exceptionally(_ -> null).join();
        }
    }

    /**
     * Creates a client for a {@code redis://}, {@code rediss://} or {@code redis-sentinel://} URL.
     */
    public static LettuceTransport create(String url) {
        return new LettuceTransport(RedisClient.create(url), true, null);
    }

    /**
     * Creates a Cluster client from the URL of one node, or of several separated by commas, as in
     * {@code redis://a:6379,b:6379}.
     */
    public static LettuceTransport createCluster(String url) {
        var nodes = RedisClusterURIUtil.toRedisURIs(URI.create(url));
        return new LettuceTransport(RedisClusterClient.create(nodes), true, null);
    }

    /** Opens its own connection from the application's standalone or Sentinel client. */
    public static LettuceTransport from(RedisClient client) {
        return new LettuceTransport(client, false, null);
    }

    /** Opens its own connection from the application's Cluster client. */
    public static LettuceTransport from(RedisClusterClient client) {
        return new LettuceTransport(client, false, null);
    }

    /**
     * Shares the application's {@code connection}, with any codec. {@code client} is for Pub/Sub.
     */
    public static LettuceTransport from(
            RedisClient client, StatefulRedisConnection<?, ?> connection) {
        return new LettuceTransport(client, false, requireNonNull(connection, "connection"));
    }

    /** Shares the application's Cluster {@code connection}, with any codec. */
    public static LettuceTransport from(
            RedisClusterClient client, StatefulRedisClusterConnection<?, ?> connection) {
        return new LettuceTransport(client, false, requireNonNull(connection, "connection"));
    }

    @Override
    public @Nullable Object execute(
            String command, byte[] key, List<byte[]> arguments, Duration timeout) {
        long deadline = System.nanoTime() + timeout.toNanos();
        var commandArguments = new CommandArgs<>(CODEC).addKey(key);
        arguments.forEach(commandArguments::add);
        var reply = createCommand(command, commandArguments);
        var current = getConnection();
        try {
            Failures.awaitResult(current, deadline, Failures::createOutage).dispatch(reply);
            return Failures.awaitResult(reply, deadline, LettuceTransport::convertError);
        } catch (SemCacheException error) {
            if (error.isOutage()) {
                recoverConnection(current);
            }
            throw error;
        } finally {
            // Lettuce would otherwise send the command after it reconnects.
            if (!reply.isDone()) {
                reply.cancel(false);
            }
        }
    }

    static AsyncCommand<byte[], byte[], Object> createCommand(
            String name, CommandArgs<byte[], byte[]> arguments) {
        return new AsyncCommand<>(
                new io.lettuce.core.protocol.Command<>(
                        new Keyword(name), new LettuceOutput(), arguments));
    }

    private CompletableFuture<StatefulConnection<byte[], byte[]>> getConnection() {
        var current = connection;
        return current == null || current.isCompletedExceptionally() ? startConnecting() : current;
    }

    static SemCacheException convertError(Throwable error) {
        return error instanceof RedisCommandExecutionException
                ? Failures.convertErrorReply(error)
                : Failures.createOutage(error);
    }

    private synchronized CompletableFuture<StatefulConnection<byte[], byte[]>> startConnecting() {
        if (isClosed) {
            throw new SemCacheException("the client is closed", true, null);
        }
        if (connection == null || connection.isCompletedExceptionally()) {
            var attempt =
                    CompletableFuture.supplyAsync(this::connectClient, Thread::startVirtualThread);
            connection = attempt.copy().orTimeout(CONNECT_TIMEOUT_SECONDS, TimeUnit.SECONDS);
            connection.exceptionally(_ -> {
                attempt.thenAccept(StatefulConnection::closeAsync);
                return null;
            });
        }
        return connection;
    }

    private StatefulConnection<byte[], byte[]> connectClient() {
        StatefulConnection<byte[], byte[]> opened =
                client instanceof RedisClusterClient cluster
                        ? cluster.connect(CODEC)
                        : ((RedisClient) client).connect(CODEC);
        opened.addListener(disconnectListener);
        return opened;
    }

    /**
     * Lettuce does not notice a connection that fails silently, and waits up to 30 s between
     * reconnects and between topology refreshes.
     */
    private synchronized void recoverConnection(
            CompletableFuture<StatefulConnection<byte[], byte[]>> failed) {
        if (failed != connection || failed.state() != Future.State.SUCCESS) {
            return;
        }
        if (client instanceof RedisClusterClient cluster) {
            // The connection stays open, as it also serves the keys of the other nodes.
            startRefresh(cluster);
        } else if (ownsConnection) {
            connection = null;
            failed.resultNow().closeAsync();
        }
    }

    @Override
    public boolean isCluster() {
        return client instanceof RedisClusterClient;
    }

    @Override
    public @Nullable Object locateNode(byte[] key) {
        var current = connection;
        if (current == null || current.state() != Future.State.SUCCESS) {
            return null;
        }
        if (current.resultNow() instanceof StatefulRedisClusterConnection<?, ?> cluster) {
            var node = cluster.getPartitions().getPartitionBySlot(SlotHash.getSlot(key));
            return node == null
                    ? null
                    : new Address(node.getUri().getHost(), node.getUri().getPort());
        }
        return disconnectCount.get();
    }

    @Override
    public void refreshTopology(Duration timeout) {
        long deadline = System.nanoTime() + timeout.toNanos();
        Failures.awaitResult(getConnection(), deadline, Failures::createOutage);
        if (client instanceof RedisClusterClient cluster) {
            Failures.awaitResult(startRefresh(cluster), deadline, Failures::createOutage);
        }
    }

    private synchronized CompletableFuture<Void> startRefresh(RedisClusterClient cluster) {
        if (refresh.isDone()) {
            refresh =
                    cluster.refreshPartitionsAsync()
                            .toCompletableFuture()
                            .copy()
                            .orTimeout(CONNECT_TIMEOUT_SECONDS, TimeUnit.SECONDS);
        }
        return refresh;
    }

    @Override
    public NodeConnection openConnection(Object node, Duration timeout) {
        return Failures.openWithTimeout(
                () -> new LettuceNodeConnection(connector.connectNode(node)), timeout);
    }

    @Override
    public Subscription openSubscription(
            Object node, BiConsumer<byte[], String> listener, Duration timeout) {
        return new LettuceSubscription(connector.connectPubSub(node), listener, timeout);
    }

    @Override
    public void close() {
        CompletableFuture<StatefulConnection<byte[], byte[]>> last;
        synchronized (this) {
            isClosed = true;
            last = connection;
            connection = null;
        }
        if (last != null) {
            last.thenAccept(this::releaseConnection);
        }
        connector.close();
        if (ownsClient) {
            client.shutdown();
        }
    }

    private void releaseConnection(StatefulConnection<?, ?> opened) {
        if (ownsConnection) {
            opened.close();
        } else {
            opened.removeListener(disconnectListener);
        }
    }
}
