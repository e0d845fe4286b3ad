package semcache;

import org.jspecify.annotations.Nullable;

import semcache.transport.Address;
import semcache.transport.Command;

import java.util.Arrays;
import java.util.UUID;
import java.util.concurrent.CancellationException;

/** Sends the module's commands for one key. Two instances with the same key are equal. */
final class RemoteCache {
    final SemCacheClient client;
    final String name;
    final byte[] key;
    final CircuitBreaker breaker;

    private final int keyHash;

    RemoteCache(SemCacheClient client, String name, byte[] key, CircuitBreaker breaker) {
        this.client = client;
        this.name = name;
        this.key = key;
        this.breaker = breaker;
        keyHash = Arrays.hashCode(key);
    }

    @Nullable Object locatePrimary() {
        return client.transport.locateNode(key);
    }

    Command buildCommand(String command, Arguments arguments) {
        return new Arguments().add(key).addAll(arguments).toCommand(command);
    }

    /** Sends a command even if the circuit is open, and records the outcome in the breaker. */
    @Nullable Object execute(String command, Arguments arguments) {
        try {
            Object reply =
                    client.transport.execute(command, key, arguments.toList(), client.timeout);
            breaker.recordSuccess();
            return reply;
        } catch (SemCacheException error) {
            breaker.recordFailure(error, error.isOutage());
            throw error;
        }
    }

    /** Sends a command whose failure the client can tolerate. */
    void executeOrLog(String command, Arguments arguments) {
        try {
            execute(command, arguments);
        } catch (SemCacheException | CancellationException _) {
            // The breaker has logged it, or the client is closing.
        }
    }

    Response sendGet(Arguments query) {
        return new Response(execute("SEMCACHE.GET", query.add("COMPACT")));
    }

    /** Returns null if the replica fails, so that the primary must answer. */
    @Nullable Response sendGetToReplica(
            Arguments query, Address replica, CircuitBreaker replicaBreaker) {
        if (!replicaBreaker.allowsRequest()) {
            return null;
        }
        try {
            Command command = buildCommand("SEMCACHE.GET", query.add("COMPACT"));
            var response =
                    new Response(
                            client.pools.executeCommand(
                                    replica, NodePools.Purpose.REPLICA_READS, command));
            replicaBreaker.recordSuccess();
            if (response.isHit()) {
                client.hitReporter.addHits(this, response.id, 1);
            }
            return response;
        } catch (SemCacheException error) {
            replicaBreaker.recordFailure(error, error.isOutage());
            return null;
        }
    }

    /** Never blocks in Redis. With the same {@code holder}, a resent command gets its own lease. */
    Response sendFetch(Arguments query, UUID holder) {
        query.add("NOWAIT")
                .addOption("LEASE", LeaseRenewer.LEASE_MILLIS)
                .addOption("HOLDER", holder);
        return new Response(execute("SEMCACHE.FETCH", query));
    }

    @Override
    public boolean equals(@Nullable Object other) {
        return other instanceof RemoteCache remote && name.equals(remote.name);
    }

    /** Returns the hash of the key's bytes, which is all that a Pub/Sub message provides. */
    @Override
    public int hashCode() {
        return keyHash;
    }
}
