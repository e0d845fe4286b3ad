package semcache.transport;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.lettuce.core.RedisChannelHandler;
import io.lettuce.core.RedisConnectionStateListener;
import io.lettuce.core.pubsub.RedisPubSubAdapter;
import io.lettuce.core.pubsub.StatefulRedisPubSubConnection;

import semcache.SemCacheException;

import java.time.Duration;
import java.util.concurrent.Future;
import java.util.function.BiConsumer;

/** Fails after a disconnect, as Lettuce would resubscribe and hide the lost messages. */
final class LettuceSubscription implements Transport.Subscription {
    private final StatefulRedisPubSubConnection<byte[], byte[]> connection;
    private final Duration timeout;
    private volatile boolean hasDisconnected;

    LettuceSubscription(
            StatefulRedisPubSubConnection<byte[], byte[]> connection,
            BiConsumer<byte[], String> listener,
            Duration timeout) {
        this.connection = connection;
        this.timeout = timeout;
        connection.addListener(
                new RedisConnectionStateListener() {
                    @Override
                    public void onRedisDisconnected(RedisChannelHandler<?, ?> handler) {
                        hasDisconnected = true;
                    }
                });
        connection.addListener(
                new RedisPubSubAdapter<>() {
                    @Override
                    public void message(byte[] channel, byte[] message) {
                        listener.accept(channel, new String(message, UTF_8));
                    }

                    @Override
                    public void message(byte[] pattern, byte[] channel, byte[] message) {
                        message(channel, message);
                    }
                });
    }

    @Override
    public void subscribe(byte[] channel) {
        awaitReply(connection.async().subscribe(channel));
    }

    @Override
    public void subscribePattern(byte[] pattern) {
        awaitReply(connection.async().psubscribe(pattern));
    }

    @Override
    public void ping() {
        awaitReply(connection.async().ping());
    }

    private void awaitReply(Future<?> reply) {
        Failures.awaitResult(reply, System.nanoTime() + timeout.toNanos(), Failures::createOutage);
        if (hasDisconnected) {
            throw new SemCacheException("the Pub/Sub connection was closed", true, null);
        }
    }

    @Override
    public void close() {
        connection.close();
    }
}
