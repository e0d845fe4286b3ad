package semcache;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import com.github.benmanes.caffeine.cache.Caffeine;
import com.github.benmanes.caffeine.cache.LoadingCache;

import org.jspecify.annotations.Nullable;

import semcache.transport.Address;

import java.net.URLDecoder;
import java.util.Arrays;
import java.util.HexFormat;

/** The Redis keys of one cache, as docs/partitions.md defines them. */
final class Keyspace {
    private static final HexFormat HEX = HexFormat.of().withUpperCase();
    private static final int MAX_NODE_BREAKERS = 1024;

    final SemCacheClient client;
    final String name;

    /** If it is null, the cache's only key is its name. */
    final @Nullable String partitionBy;

    private final RemoteCache unpartitioned;
    private final byte[] keyPrefix;
    private final LoadingCache<Address, CircuitBreaker> nodeBreakers;

    Keyspace(
            SemCacheClient client,
            String name,
            @Nullable String partitionBy,
            CacheListener listener) {
        if (partitionBy != null && !name.matches("[^{}]*[^{}:]")) {
            throw new IllegalArgumentException(
                    "the name of a partitioned cache cannot be empty, contain a brace or end with ':': '"
                            + name
                            + "'");
        }
        this.client = client;
        this.name = name;
        this.partitionBy = partitionBy;
        var breaker = new CircuitBreaker(name, "redis", listener);
        unpartitioned = new RemoteCache(client, name, Arguments.encodeText(name), breaker);
        keyPrefix = Arguments.encodeText(name + ":");
        nodeBreakers =
                Caffeine.newBuilder()
                        .executor(Runnable::run)
                        .maximumSize(MAX_NODE_BREAKERS)
                        .build(_ -> new CircuitBreaker(name, "redis", listener));
    }

    boolean isPartitioned() {
        return partitionBy != null;
    }

    /** Returns null if the cache is partitioned and {@code options} have no tenant. */
    @Nullable RemoteCache findCache(CacheOptions options) {
        if (partitionBy == null) {
            return unpartitioned;
        }
        String tenant = options.values.scope.get(partitionBy);
        if (tenant != null && tenant.isEmpty()) {
            throw new IllegalArgumentException(
                    "the scope pair '" + partitionBy + "' is empty, and so names no partition");
        }
        return tenant == null ? null : getPartition(encodePartitionId(tenant));
    }

    RemoteCache requireCache(CacheOptions options) {
        RemoteCache remote = findCache(options);
        if (remote == null) {
            throw new IllegalArgumentException(
                    "the scope lacks '%s', by which '%s' is partitioned"
                            .formatted(partitionBy, name));
        }
        return remote;
    }

    RemoteCache requirePartition(Object tenant) {
        return requireCache(CacheOptions.create().scope(requirePartitionBy(), tenant));
    }

    String requirePartitionBy() {
        if (partitionBy == null) {
            throw new IllegalStateException("the cache '" + name + "' has no partitionBy");
        }
        return partitionBy;
    }

    RemoteCache getPartition(String id) {
        String keyName = name + ":" + id;
        byte[] key = Arguments.encodeText(keyName);
        return new RemoteCache(client, keyName, key, getBreaker(client.transport.locateNode(key)));
    }

    /** Returns the cache key that has the settings of all partitions. */
    RemoteCache getTemplate() {
        return isPartitioned() ? getPartition(":template") : unpartitioned;
    }

    /** The failure of one node must not disable the partitions on the others. */
    CircuitBreaker getBreaker(@Nullable Object node) {
        return node instanceof Address address ? nodeBreakers.get(address) : unpartitioned.breaker;
    }

    boolean containsKey(byte[] key) {
        int length = keyPrefix.length;
        return isPartitioned()
                ? key.length > length && Arrays.equals(key, 0, length, keyPrefix, 0, length)
                : Arrays.equals(key, unpartitioned.key);
    }

    String getPartitionId(RemoteCache partition) {
        return partition.name.substring(name.length() + 1);
    }

    /** Returns the tenant's bytes, as they are sent in SCOPE. */
    byte[] decodeTenant(RemoteCache partition) {
        return URLDecoder.decode(getPartitionId(partition), ISO_8859_1).getBytes(ISO_8859_1);
    }

    static String encodePartitionId(String tenant) {
        // An unpartitioned cache keeps transcripts in <name>:responses.
        if (tenant.equals("responses")) {
            return "%72esponses";
        }
        var id = new StringBuilder();
        for (byte value : Arguments.encodeText(tenant)) {
            if (value > 0 && (Character.isLetterOrDigit(value) || "-._~".indexOf(value) >= 0)) {
                id.append((char) value);
            } else {
                id.append('%').append(HEX.toHexDigits(value));
            }
        }
        return id.toString();
    }
}
