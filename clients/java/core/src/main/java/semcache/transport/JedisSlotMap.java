package semcache.transport;

import static java.nio.charset.StandardCharsets.UTF_8;

import org.jspecify.annotations.Nullable;

import redis.clients.jedis.CommandArguments;
import redis.clients.jedis.Connection;
import redis.clients.jedis.ConnectionPool;
import redis.clients.jedis.Protocol;
import redis.clients.jedis.RedisClusterClient;
import redis.clients.jedis.exceptions.JedisException;
import redis.clients.jedis.util.JedisClusterCRC16;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReferenceArray;

/** The primary of each slot, which a {@link RedisClusterClient} does not expose. */
final class JedisSlotMap {
    /** Bounds a reload by a client that has no timeout of its own. */
    private static final long RELOAD_TIMEOUT_SECONDS = 5;

    record Primary(Address address, ConnectionPool pool) {}

    private final RedisClusterClient cluster;
    private final AtomicReferenceArray<@Nullable Primary> primaries =
            new AtomicReferenceArray<>(Protocol.CLUSTER_HASHSLOTS);
    private CompletableFuture<Void> reload = CompletableFuture.completedFuture(null);

    JedisSlotMap(RedisClusterClient cluster) {
        this.cluster = cluster;
        startReload();
    }

    @Nullable Primary findPrimary(byte[] key) {
        return primaries.get(JedisClusterCRC16.getSlot(key));
    }

    /** Copies the client's primary for {@code key}, which changes when it follows a redirection. */
    void updatePrimary(byte[] key) {
        int slot = JedisClusterCRC16.getSlot(key);
        try (Connection connection = cluster.getConnectionFromSlot(slot)) {
            var address = Address.parse(connection.getHostAndPort().toString());
            primaries.set(slot, createPrimary(address, cluster.getClusterNodes()));
        }
    }

    /** Reloads the client's topology and this map, unless that is already in progress. */
    synchronized CompletableFuture<Void> startReload() {
        if (reload.isDone()) {
            reload =
                    CompletableFuture.runAsync(
                                    this::reloadSlots,
                                    task -> JedisTransport.PLATFORM_THREADS.newThread(task).start())
                            .orTimeout(RELOAD_TIMEOUT_SECONDS, TimeUnit.SECONDS);
        }
        return reload;
    }

    private void reloadSlots() {
        cluster.refreshClusterTopology();
        Map<String, ConnectionPool> pools = cluster.getClusterNodes();
        List<ConnectionPool> candidates = new ArrayList<>(pools.values());
        Collections.shuffle(candidates);
        for (ConnectionPool pool : candidates) {
            try (Connection connection = pool.getResource()) {
                var command = new CommandArguments(Protocol.Command.CLUSTER).add("SLOTS");
                for (Object range : (List<?>) connection.executeCommand(command)) {
                    recordRange((List<?>) range, pools);
                }
                return;
            } catch (JedisException _) {
                // The next node may reply.
            }
        }
    }

    private void recordRange(List<?> range, Map<String, ConnectionPool> pools) {
        if (range.get(2) instanceof List<?> node && node.getFirst() instanceof byte[] host) {
            var address = new Address(new String(host, UTF_8), ((Long) node.get(1)).intValue());
            Primary primary = createPrimary(address, pools);
            for (long slot = (Long) range.get(0); slot <= (Long) range.get(1); slot++) {
                primaries.set((int) slot, primary);
            }
        }
    }

    private static @Nullable Primary createPrimary(
            Address address, Map<String, ConnectionPool> pools) {
        ConnectionPool pool = pools.get(address.toString());
        return pool == null ? null : new Primary(address, pool);
    }
}
