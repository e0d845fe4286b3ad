package semcache;

import io.lettuce.core.ClientOptions;
import io.lettuce.core.protocol.ProtocolVersion;

import org.junit.jupiter.api.Assertions;

import redis.clients.jedis.DefaultJedisClientConfig;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.RedisClusterClient;
import redis.clients.jedis.RedisProtocol;
import redis.clients.jedis.RedisSentinelClient;
import redis.clients.jedis.UnifiedJedis;

import semcache.testkit.AclRules;
import semcache.testkit.RedisServer;
import semcache.testkit.WordEmbedder;
import semcache.transport.JedisTransport;
import semcache.transport.LettuceTransport;

import java.time.Duration;
import java.util.Set;

/** The Redis clients under test. */
enum Driver {
    LETTUCE,
    LETTUCE_RESP2,
    JEDIS,
    JEDIS_RESP2;

    /** No command times out on a loaded machine. */
    static final Duration LONG_TIMEOUT = Duration.ofSeconds(60);

    /** A semcache client, and the application's client that it uses. */
    record Session(SemCacheClient client, AutoCloseable driverClient) implements AutoCloseable {
        SemCache.Builder newCache(String name) {
            return client.newCache(name)
                    .embedder(WordEmbedder::embedText)
                    .embedTimeout(LONG_TIMEOUT);
        }

        @Override
        public void close() {
            client.close();
            Assertions.assertDoesNotThrow(driverClient::close);
        }
    }

    Session connect(int port, Duration timeout) {
        return connectStandalone(port, false, timeout);
    }

    /** Connects as the user of {@link AclRules}. */
    Session connectAsApplication(RedisServer node, boolean isCluster, Duration timeout) {
        if (!isCluster) {
            return connectStandalone(node.port, true, timeout);
        }
        return isJedis()
                ? wrapJedis(
                        RedisClusterClient.builder()
                                .nodes(Set.of(new HostAndPort(RedisServer.HOST, node.port)))
                                .clientConfig(buildJedisSettings(true))
                                .build(),
                        timeout)
                : wrapLettuce(LettuceTransport.createCluster(buildUrl(node.port, true)), timeout);
    }

    private Session connectStandalone(int port, boolean usesAcl, Duration timeout) {
        if (isJedis()) {
            return wrapJedis(
                    RedisClient.builder()
                            .hostAndPort(RedisServer.HOST, port)
                            .clientConfig(buildJedisSettings(usesAcl))
                            .build(),
                    timeout);
        }
        var lettuce = io.lettuce.core.RedisClient.create(buildUrl(port, usesAcl));
        lettuce.setOptions(
                ClientOptions.builder()
                        .protocolVersion(
                                this == LETTUCE ? ProtocolVersion.RESP3 : ProtocolVersion.RESP2)
                        .build());
        return new Session(new SemCacheClient(LettuceTransport.from(lettuce), timeout), lettuce);
    }

    private boolean isJedis() {
        return this == JEDIS || this == JEDIS_RESP2;
    }

    private DefaultJedisClientConfig buildJedisSettings(boolean usesAcl) {
        // With no timeout of its own, a test hangs unless the cache's timeout applies.
        var settings =
                DefaultJedisClientConfig.builder()
                        .timeoutMillis(0)
                        .protocol(this == JEDIS ? RedisProtocol.RESP3 : RedisProtocol.RESP2);
        return (usesAcl ? settings.user(AclRules.USER).password(AclRules.PASSWORD) : settings)
                .build();
    }

    private static String buildUrl(int port, boolean usesAcl) {
        String credentials = usesAcl ? AclRules.USER + ":" + AclRules.PASSWORD + "@" : "";
        return "redis://" + credentials + RedisServer.HOST + ":" + port;
    }

    Session connectCluster(RedisServer node, Duration timeout) {
        return this == JEDIS
                ? wrapJedis(
                        RedisClusterClient.create(new HostAndPort(RedisServer.HOST, node.port)),
                        timeout)
                : wrapLettuce(LettuceTransport.createCluster(node.getUrl()), timeout);
    }

    Session connectSentinel(RedisServer sentinel, Duration timeout) {
        return this == JEDIS
                ? wrapJedis(
                        RedisSentinelClient.builder()
                                .masterName("primary")
                                .sentinels(Set.of(new HostAndPort(RedisServer.HOST, sentinel.port)))
                                .build(),
                        timeout)
                : wrapLettuce(
                        LettuceTransport.create(
                                sentinel.getUrl().replace("redis:", "redis-sentinel:")
                                        + "#primary"),
                        timeout);
    }

    private static Session wrapJedis(UnifiedJedis jedis, Duration timeout) {
        return new Session(new SemCacheClient(JedisTransport.from(jedis), timeout), jedis);
    }

    private static Session wrapLettuce(LettuceTransport transport, Duration timeout) {
        return new Session(new SemCacheClient(transport, timeout), () -> {});
    }
}
