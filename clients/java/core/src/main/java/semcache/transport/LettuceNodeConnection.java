package semcache.transport;

import io.lettuce.core.RedisChannelHandler;
import io.lettuce.core.RedisConnectionStateListener;
import io.lettuce.core.api.StatefulConnection;
import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.protocol.AsyncCommand;
import io.lettuce.core.protocol.CommandArgs;

import org.jspecify.annotations.Nullable;

import semcache.SemCacheException;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;

/** Closes on a disconnect: after Lettuce's reconnect, WAIT would not cover the earlier writes. */
final class LettuceNodeConnection implements Transport.NodeConnection {
    private final StatefulConnection<byte[], byte[]> connection;
    private final AtomicBoolean isClosed = new AtomicBoolean();

    LettuceNodeConnection(StatefulConnection<byte[], byte[]> connection) {
        this.connection = connection;
        connection.addListener(
                new RedisConnectionStateListener() {
                    @Override
                    public void onRedisDisconnected(RedisChannelHandler<?, ?> handler) {
                        // This is the event loop, which must not block.
                        if (isClosed.compareAndSet(false, true)) {
                            connection.closeAsync();
                        }
                    }
                });
    }

    @Override
    public List<@Nullable Object> executePipeline(List<Command> commands, Duration timeout) {
        long deadline = System.nanoTime() + timeout.toNanos();
        List<AsyncCommand<byte[], byte[], Object>> pending = new ArrayList<>(commands.size());
        for (Command command : commands) {
            var arguments = new CommandArgs<>(ByteArrayCodec.INSTANCE);
            command.arguments().forEach(arguments::add);
            pending.add(LettuceTransport.createCommand(command.name(), arguments));
        }
        requireOpen();
        connection.dispatch(pending);
        List<@Nullable Object> replies = new ArrayList<>(commands.size());
        for (var command : pending) {
            try {
                replies.add(
                        Failures.awaitResult(command, deadline, LettuceTransport::convertError));
            } catch (SemCacheException error) {
                if (!command.getOutput().hasError()) {
                    throw error;
                }
                replies.add(error);
            }
        }
        requireOpen();
        return replies;
    }

    private void requireOpen() {
        if (isClosed.get()) {
            throw new SemCacheException("the connection was closed", true, null);
        }
    }

    @Override
    public void close() {
        if (isClosed.compareAndSet(false, true)) {
            connection.close();
        }
    }
}
