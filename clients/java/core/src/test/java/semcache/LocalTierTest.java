package semcache;

import static org.assertj.core.api.Assertions.assertThat;

import static semcache.testkit.Polling.waitUntil;

import static java.nio.charset.StandardCharsets.UTF_8;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.EnumSource;

import redis.clients.jedis.Jedis;
import redis.clients.jedis.Protocol;

import semcache.testkit.Polling;
import semcache.testkit.RedisServer;
import semcache.testkit.TcpProxy;

import java.io.IOException;
import java.time.Duration;

@ParameterizedClass
@EnumSource(Driver.class)
class LocalTierTest extends CacheFixture {
    /** Longer than the 100 ms for which one pong allows local hits. */
    private static final int VALIDITY_MILLIS = 150;

    @Parameter Driver driver;

    @Override
    Driver getDriver() {
        return driver;
    }

    private void waitForLocalHit(CacheOptions options) {
        waitUntil(() -> ask(QUESTION, options).layer() == Layer.LOCAL);
    }

    private void assertInvalidationRemovesAnswer() {
        server.execute("SEMCACHE.INVALIDATE", KEY, "QUESTION", QUESTION);
        Polling.sleepMillis(VALIDITY_MILLIS);
        assertThat(cache.get(QUESTION)).isEmpty();
    }

    @Test
    void localHitIsScopedReportedAndInvalidated() {
        waitForLocalHit(DEFAULTS.user("alice"));

        assertThat(cache.get(QUESTION, DEFAULTS.user("bob"))).isEmpty();
        waitUntil(() -> server.getCounter(KEY, "hits-touched") > 0);
        assertInvalidationRemovesAnswer();
    }

    @Test
    void localTierStopsIfSubscriptionFailsSilently() throws IOException {
        try (var proxy = new TcpProxy(server.port);
                var proxied = driver.connect(proxy.getPort(), Duration.ofSeconds(2))) {
            cache = proxied.newCache(KEY).build();
            waitForLocalHit(DEFAULTS);

            proxy.silenceConnections("SUBSCRIBE");
            assertInvalidationRemovesAnswer();

            proxy.silenceConnections(null);
            waitForLocalHit(DEFAULTS);
        }
    }

    @Test
    void messageLostDuringReconnectLeavesNoCopy() {
        waitForLocalHit(DEFAULTS);

        // No message can reach the client between these two commands.
        try (var jedis = new Jedis(RedisServer.HOST, server.port);
                var pipeline = jedis.pipelined()) {
            pipeline.sendCommand(Protocol.Command.CLIENT, "KILL", "TYPE", "pubsub");
            pipeline.sendCommand(() -> "SEMCACHE.INVALIDATE".getBytes(UTF_8), KEY, "ALL");
        }
        Polling.sleepMillis(VALIDITY_MILLIS);

        waitUntil(() -> {
            assertThat(cache.get(QUESTION)).isEmpty();
            return callCount.incrementAndGet() > 50;
        });
    }

    @Test
    void cachesOfOneClientShareSubscription() {
        waitForLocalHit(DEFAULTS);
        cache = session.newCache("other").build();
        waitForLocalHit(DEFAULTS);

        waitUntil(() ->
                server.execute("CLIENT", "LIST", "TYPE", "pubsub").toString().lines().count() == 1);
        assertThat(server.execute("CLIENT", "LIST", "TYPE", "pubsub")).asString().contains("sub=2");
    }
}
