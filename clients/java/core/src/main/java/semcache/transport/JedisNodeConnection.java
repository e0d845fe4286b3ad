package semcache.transport;

import static java.nio.charset.StandardCharsets.US_ASCII;

import org.jspecify.annotations.Nullable;

import redis.clients.jedis.CommandArguments;
import redis.clients.jedis.Connection;
import redis.clients.jedis.exceptions.JedisDataException;
import redis.clients.jedis.exceptions.JedisException;

import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;

/** Pipelines commands on a Jedis connection that belongs to no pool. */
final class JedisNodeConnection implements Transport.NodeConnection {
    private final Connection connection;

    JedisNodeConnection(Connection connection) {
        this.connection = connection;
    }

    @Override
    public List<@Nullable Object> executePipeline(List<Command> commands, Duration timeout) {
        long byteCount = 0;
        for (Command command : commands) {
            for (byte[] argument : command.arguments()) {
                byteCount += argument.length;
            }
        }
        try {
            connection.setSoTimeout((int) timeout.toMillis());
            return byteCount <= JedisTransport.MAX_INLINE_BYTES
                    ? sendCommands(commands)
                    : Failures.callWithDeadline(
                            () -> sendCommands(commands),
                            Thread::startVirtualThread,
                            System.nanoTime() + timeout.toNanos(),
                            Failures::createOutage);
        } catch (JedisException error) {
            throw Thread.currentThread().isInterrupted()
                    ? Failures.createCancellation()
                    : Failures.createOutage(error);
        }
    }

    private List<@Nullable Object> sendCommands(List<Command> commands) {
        for (Command command : commands) {
            var arguments = new CommandArguments(() -> command.name().getBytes(US_ASCII));
            command.arguments().forEach(arguments::add);
            connection.sendCommand(arguments);
        }
        List<@Nullable Object> replies = new ArrayList<>(connection.getMany(commands.size()));
        replies.replaceAll(reply ->
                reply instanceof JedisDataException error
                        ? Failures.convertErrorReply(error)
                        : JedisTransport.flattenMap(reply));
        return replies;
    }

    @Override
    public void close() {
        try {
            // Unlike close(), this does not flush, which could block.
            connection.forceDisconnect();
        } catch (IOException _) {
            // The socket is unusable in either case.
        }
    }
}
