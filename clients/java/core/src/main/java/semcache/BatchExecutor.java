package semcache;

import org.jspecify.annotations.Nullable;

import semcache.NodePools.Purpose;
import semcache.transport.Address;
import semcache.transport.Command;
import semcache.transport.Transport;
import semcache.transport.Transport.NodeConnection;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.Function;
import java.util.stream.IntStream;

/**
 * Pipelines commands to the primaries of their keys. It follows redirections itself, because WAIT
 * needs the connection of each write, and would block a connection that lookups share.
 *
 * <p>A command that fails has a {@link SemCacheException} as its reply, and the others still run.
 */
final class BatchExecutor {
    private static final int PIPELINE_SIZE = 500;
    private static final int MAX_ATTEMPTS = 6;
    private static final Command ASKING = new Command("ASKING", List.of());

    private record Route(Object node, boolean isAsking) {}

    /** A command that is still to be sent. Only a redirection sets its {@code route}. */
    private record Pending(int index, @Nullable Route route) {}

    private final Transport transport;
    private final NodePools pools;
    private final Duration timeout;

    BatchExecutor(Transport transport, NodePools pools, Duration timeout) {
        this.transport = transport;
        this.pools = pools;
        this.timeout = timeout;
    }

    List<@Nullable Object> executeAll(List<Command> commands) {
        return new Batch(commands, BatchExecutor::getKey, false).execute();
    }

    /** A write succeeds only once every replica that is connected to its primary has applied it. */
    List<@Nullable Object> executeConfirmed(List<Command> commands) {
        return new Batch(commands, BatchExecutor::getKey, true).execute();
    }

    /** Runs {@code command} on the primary of {@code routingKey}, and throws its error. */
    Object executeOnPrimary(byte[] routingKey, Command command) {
        return Replies.requireSuccess(
                new Batch(List.of(command), _ -> routingKey, false).execute().getFirst());
    }

    /** As {@link #executeConfirmed}, for one command whose error it throws. */
    void writeConfirmed(Command command) {
        Replies.requireSuccess(executeConfirmed(List.of(command)).getFirst());
    }

    private static byte[] getKey(Command command) {
        return command.arguments().getFirst();
    }

    private final class Batch {
        private final List<Command> commands;
        private final Function<Command, byte[]> routingKey;
        private final boolean isConfirmed;
        private final @Nullable Object[] replies;
        private final Queue<Pending> pending = new ConcurrentLinkedQueue<>();
        private volatile boolean isTopologyStale;

        Batch(List<Command> commands, Function<Command, byte[]> routingKey, boolean isConfirmed) {
            this.commands = commands;
            this.routingKey = routingKey;
            this.isConfirmed = isConfirmed;
            replies = new Object[commands.size()];
            IntStream.range(0, replies.length)
                    .forEach(index -> pending.add(new Pending(index, null)));
        }

        List<@Nullable Object> execute() {
            for (int attempt = 0; attempt < MAX_ATTEMPTS && !pending.isEmpty(); attempt++) {
                boolean isFirstAttempt = attempt == 0;
                // A stalled node must not delay the commands for other nodes.
                Futures.runConcurrently(
                        groupByRoute(isFirstAttempt).entrySet(),
                        group -> sendGroup(group.getKey(), group.getValue(), isFirstAttempt));
                if (isTopologyStale) {
                    isTopologyStale = false;
                    refreshTopology(pending.stream().anyMatch(command -> command.route == null));
                }
            }
            return Arrays.asList(replies);
        }

        private void refreshTopology(boolean mustWait) {
            try {
                transport.refreshTopology(mustWait ? timeout : Duration.ZERO);
            } catch (SemCacheException error) {
                for (Pending command : pending) {
                    if (replies[command.index] instanceof SemCacheException commandError
                            && commandError.getSuppressed().length == 0) {
                        commandError.addSuppressed(error);
                    }
                }
            }
        }

        private Map<Route, List<Integer>> groupByRoute(boolean canRetry) {
            Map<Route, List<Integer>> groups = new HashMap<>();
            List<Integer> unrouted = new ArrayList<>();
            for (Pending command; (command = pending.poll()) != null; ) {
                Route route = command.route;
                if (route == null) {
                    Object node =
                            transport.locateNode(routingKey.apply(commands.get(command.index)));
                    route = node == null ? null : new Route(node, false);
                }
                (route == null ? unrouted : groups.computeIfAbsent(route, _ -> new ArrayList<>()))
                        .add(command.index);
            }
            if (!unrouted.isEmpty()) {
                var error = new SemCacheException("no primary is known for the key", true, null);
                recordOutage(unrouted, error, canRetry);
            }
            return groups;
        }

        private void recordOutage(
                List<Integer> indexes, SemCacheException error, boolean canRetry) {
            isTopologyStale = true;
            for (int index : indexes) {
                replies[index] = error;
                if (canRetry) {
                    pending.add(new Pending(index, null));
                }
            }
        }

        private void sendGroup(Route route, List<Integer> indexes, boolean isFirstAttempt) {
            Purpose purpose = isConfirmed ? Purpose.CONFIRMED_WRITES : Purpose.COMMANDS;
            for (int start = 0; start < indexes.size(); start += PIPELINE_SIZE) {
                var chunk = indexes.subList(start, Math.min(start + PIPELINE_SIZE, indexes.size()));
                long startedAt = System.nanoTime();
                try {
                    List<@Nullable Object> results =
                            pools.useConnection(
                                    route.node,
                                    purpose,
                                    connection -> sendPipeline(connection, route, chunk));
                    for (int offset = 0; offset < chunk.size(); offset++) {
                        recordReply(route, chunk.get(offset), results.get(offset));
                    }
                } catch (SemCacheException error) {
                    // A failure before the timeout can come from an idle connection or a failover.
                    boolean isTimeout = System.nanoTime() - startedAt >= timeout.toNanos();
                    recordOutage(
                            indexes.subList(start, indexes.size()),
                            error,
                            isFirstAttempt && !isTimeout);
                    return;
                }
            }
        }

        private List<@Nullable Object> sendPipeline(
                NodeConnection connection, Route route, List<Integer> indexes) {
            List<Command> pipeline = new ArrayList<>();
            for (int index : indexes) {
                if (route.isAsking) {
                    pipeline.add(ASKING);
                }
                pipeline.add(commands.get(index));
            }
            if (isConfirmed) {
                pipeline.add(Role.COMMAND);
            }
            List<@Nullable Object> received = connection.executePipeline(pipeline, timeout);
            int stride = route.isAsking ? 2 : 1;
            List<@Nullable Object> results = new ArrayList<>();
            boolean hasSucceeded = false;
            for (int count = 1; count <= indexes.size(); count++) {
                Object reply = received.get(stride * count - 1);
                if (Replies.hasErrorCode(reply, "READONLY")) {
                    // The primary has become a replica, so this connection must be closed.
                    throw (SemCacheException) reply;
                }
                hasSucceeded |= !(reply instanceof SemCacheException);
                results.add(reply);
            }
            if (isConfirmed && hasSucceeded) {
                waitForReplicas(connection, Role.parse(received.getLast()).replicas().size());
            }
            return results;
        }

        private void recordReply(Route route, int index, @Nullable Object reply) {
            replies[index] = reply;
            boolean isMoved = Replies.hasErrorCode(reply, "MOVED");
            if (route.node instanceof Address reporter
                    && (isMoved || Replies.hasErrorCode(reply, "ASK"))) {
                String message = ((SemCacheException) reply).getMessage();
                Address target = Address.parse(message.split(" ")[2]);
                if (target.host().isEmpty()) {
                    target = new Address(reporter.host(), target.port());
                }
                pending.add(new Pending(index, new Route(target, !isMoved)));
            }
            if (isMoved || Replies.hasErrorCode(reply, "CLUSTERDOWN")) {
                isTopologyStale = true;
            }
        }
    }

    private void waitForReplicas(NodeConnection connection, int replicaCount) {
        if (replicaCount == 0) {
            return;
        }
        Command wait = new Arguments().add(replicaCount).add(timeout.toMillis()).toCommand("WAIT");
        // The server's timer can be 100 ms late.
        var readTimeout = Duration.ofMillis(Math.min(timeout.toMillis() + 200, Integer.MAX_VALUE));
        Object reply = connection.executePipeline(List.of(wait), readTimeout).getFirst();
        long confirmedCount = (Long) Replies.requireSuccess(reply);
        if (confirmedCount < replicaCount) {
            throw new SemCacheException(
                    "%d of %d replicas confirmed the write within %s"
                            .formatted(confirmedCount, replicaCount, timeout),
                    true,
                    null);
        }
    }
}
