package semcache.transport;

import org.jspecify.annotations.Nullable;

import semcache.SemCacheException;

import java.time.Duration;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.function.BiConsumer;

/** The operations that the client needs from a Redis driver. Each method is thread-safe. */
public interface Transport extends AutoCloseable {
    /**
     * Runs {@code command key arguments...} on the primary that has {@code key}.
     *
     * @return null, a {@code Long}, a {@code Double}, a {@code byte[]} or a list of those; a map is
     *     a list of alternating names and values
     * @throws SemCacheException if Redis replies with an error, or not within {@code timeout}
     * @throws CancellationException if the thread is interrupted
     */
    @Nullable Object execute(String command, byte[] key, List<byte[]> arguments, Duration timeout);

    /** Returns whether the deployment is a Redis Cluster. */
    boolean isCluster();

    /**
     * Identifies the node that serves {@code key}, without blocking. The result is unequal to an
     * earlier one if the key may have moved, and null if the node is unknown. In a Cluster, and
     * only there, it is an {@link Address}.
     */
    @Nullable Object locateNode(byte[] key);

    /**
     * Updates what {@link #locateNode} returns. It continues in the background after {@code
     * timeout}.
     *
     * @throws SemCacheException if it fails or times out
     */
    void refreshTopology(Duration timeout);

    /**
     * Opens a connection that no other caller uses.
     *
     * @param node a result of {@link #locateNode}, or any {@link Address}
     * @throws SemCacheException if it fails or times out
     */
    NodeConnection openConnection(Object node, Duration timeout);

    /**
     * Opens a Pub/Sub connection.
     *
     * @param node as for {@link #openConnection}
     * @param listener receives the channel and the text of each message
     */
    Subscription openSubscription(
            Object node, BiConsumer<byte[], String> listener, Duration timeout);

    /** Closes the connections and clients that this transport created. */
    @Override
    void close();

    /** A connection for one thread at a time. It never reconnects or follows a redirection. */
    interface NodeConnection extends AutoCloseable {
        /**
         * Returns each command's reply as {@link Transport#execute} does, or its error reply as a
         * {@link SemCacheException}. If it throws, the connection must be closed.
         */
        List<@Nullable Object> executePipeline(List<Command> commands, Duration timeout);

        @Override
        void close();
    }

    /** A Pub/Sub connection for one thread. A method throws if a message may have been lost. */
    interface Subscription extends AutoCloseable {
        /** Subscribes. The subscription is confirmed when the next {@link #ping} returns. */
        void subscribe(byte[] channel);

        /** As {@link #subscribe}, for a glob pattern. */
        void subscribePattern(byte[] pattern);

        /** Returns after the listener has received every message published before this call. */
        void ping();

        @Override
        void close();
    }
}
