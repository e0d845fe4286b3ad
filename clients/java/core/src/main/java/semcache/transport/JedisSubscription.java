package semcache.transport;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.nio.charset.StandardCharsets.UTF_8;

import redis.clients.jedis.Connection;
import redis.clients.jedis.Protocol;

import java.time.Duration;
import java.util.List;
import java.util.function.BiConsumer;

/** Reads messages while it waits for a pong, and so needs no reader thread. */
final class JedisSubscription implements Transport.Subscription {
    private final Connection connection;
    private final BiConsumer<byte[], String> listener;

    JedisSubscription(
            Connection connection, BiConsumer<byte[], String> listener, Duration timeout) {
        this.connection = connection;
        this.listener = listener;
        connection.setSoTimeout((int) timeout.toMillis());
    }

    @Override
    public void subscribe(byte[] channel) {
        connection.sendCommand(Protocol.Command.SUBSCRIBE, channel);
    }

    @Override
    public void subscribePattern(byte[] pattern) {
        connection.sendCommand(Protocol.Command.PSUBSCRIBE, pattern);
    }

    @Override
    public void ping() {
        connection.sendCommand(Protocol.Command.PING);
        // A pong is a list in RESP2, and a string in RESP3.
        while (connection.getOne() instanceof List<?> reply) {
            switch (new String((byte[]) reply.getFirst(), US_ASCII)) {
                case "pong" -> {
                    return;
                }
                case "message", "pmessage" ->
                        listener.accept(
                                (byte[]) reply.get(reply.size() - 2),
                                new String((byte[]) reply.getLast(), UTF_8));
                default -> {}
            }
        }
    }

    @Override
    public void close() {
        connection.close();
    }
}
