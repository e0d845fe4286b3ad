package semcache;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import static semcache.testkit.Polling.waitUntil;

import org.junit.jupiter.api.Assertions;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.EnumSource;

import semcache.testkit.Polling;
import semcache.testkit.RedisCluster;
import semcache.testkit.RedisServer;
import semcache.testkit.TcpProxy;

import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;

/** Each fault must leave callers with the model's answer, and caching must resume afterwards. */
@ParameterizedClass
@EnumSource(
        value = Driver.class,
        names = {"LETTUCE", "JEDIS"})
class OutageTest {
    private static final String KEY = RedisCluster.KEY;
    private static final Duration TIMEOUT = Duration.ofMillis(500);

    @Parameter Driver driver;

    /** Every ask on the way must return the model's answer. */
    private static void waitForLayer(SemCache cache, String question, Layer layer) {
        waitUntil(() -> {
            Answer answer = Assertions.assertDoesNotThrow(() -> cache.ask(question, Reply::of));
            assertThat(answer.text()).isEqualTo(question);
            return answer.layer() == layer;
        });
    }

    private static void assertModelAnswers(SemCache cache) {
        assertThat(cache.ask("during the outage", Reply::of))
                .extracting(Answer::text, Answer::reason)
                .containsExactly("during the outage", "fault");
    }

    private static void assertCachingResumes(SemCache cache, RedisServer primary) {
        waitForLayer(cache, "after the outage", Layer.LOCAL);
        primary.execute("SEMCACHE.INVALIDATE", KEY, "ALL");
        Polling.sleepMillis(150);
        assertThat(cache.get("after the outage")).isEmpty();
    }

    @Test
    void modelAnswersWhileServerIsDown() {
        var server = RedisServer.start();
        server.close();
        try (var session = driver.connect(server.port, TIMEOUT)) {
            SemCache cache = session.newCache(KEY).build();
            for (int round = 0; round < 2; round++) {
                assertModelAnswers(cache);
                assertThatThrownBy(cache::clear)
                        .isInstanceOfSatisfying(
                                SemCacheException.class,
                                error -> assertThat(error.isOutage()).isTrue());
                server.restart();
                assertCachingResumes(cache, server);
                server.close();
            }
        } finally {
            server.close();
        }
    }

    @Test
    void modelAnswersWhileServerIsSilent() throws IOException {
        try (var server = RedisServer.start();
                var proxy = new TcpProxy(server.port);
                var session = driver.connect(proxy.getPort(), TIMEOUT)) {
            waitForLayer(session.newCache(KEY).build(), "before the outage", Layer.EXACT);

            proxy.silenceConnections("");
            // A new cache has a closed circuit, so these reach an open connection and then a new
            // one.
            assertModelAnswers(session.newCache(KEY).build());
            SemCache cache = session.newCache(KEY).build();
            assertModelAnswers(cache);

            proxy.silenceConnections(null);
            assertCachingResumes(cache, server);
        }
    }

    @Test
    void answersGeneratedDuringStallAreStored() {
        try (var server = RedisServer.start();
                var session = driver.connect(server.port, TIMEOUT)) {
            SemCache cache = session.newCache(KEY).build();
            waitForLayer(cache, "before the outage", Layer.EXACT);
            List<Miss> misses = new ArrayList<>();
            waitUntil(() -> {
                var miss =
                        (Miss)
                                cache.lookUp(
                                        "question " + UUID.randomUUID(),
                                        CacheOptions.create().shared(true),
                                        null);
                return !miss.getReason().equals("fault") && misses.add(miss) && misses.size() == 20;
            });

            server.execute("CLIENT", "PAUSE", 1200);
            misses.forEach(miss -> miss.storeAsync(Reply.of("text")));

            waitUntil(() -> server.getCounter(KEY, "entries") == 1 + misses.size());
            assertThat(server.scanField(KEY, "answer"))
                    .filteredOn("text"::equals)
                    .hasSameSizeAs(misses);
        }
    }

    @Test
    void exactLayerWorksWhileEmbedderHangs() {
        var gate = new CompletableFuture<float[]>();
        try (var server = RedisServer.start();
                var session = driver.connect(server.port, Driver.LONG_TIMEOUT)) {
            SemCache cache =
                    session.newCache(KEY).embedder(_ -> gate.join()).embedTimeout(TIMEOUT).build();

            assertThat(cache.ask("opening hours", Reply::of).reason()).isEqualTo("no-vector");
            assertThat(cache.ask("opening hours", Reply::of).layer()).isEqualTo(Layer.EXACT);
            gate.cancel(true);
        }
    }

    @Test
    void cachingResumesAfterClusterFailover() {
        try (var cluster = new RedisCluster();
                var session = driver.connectCluster(cluster.nodes.get(1), TIMEOUT)) {
            for (String key : List.of("{a}", "{c}")) {
                waitForLayer(session.newCache(key).build(), "on another node", Layer.LOCAL);
            }
            assertFailoverKeepsEntries(session, cluster.nodes.getFirst(), cluster.nodes.getLast());
        }
    }

    @Test
    void cachingResumesAfterSentinelFailover() {
        try (var primary = RedisServer.start();
                var replica = RedisServer.start("--replicaof", RedisServer.HOST, primary.port)) {
            waitUntil(() ->
                    primary.execute("INFO", "replication").toString().contains("state=online"));
            try (var sentinel = RedisServer.startSentinel(primary);
                    var session = driver.connectSentinel(sentinel, TIMEOUT)) {
                waitUntil(() ->
                        sentinel.execute("SENTINEL", "REPLICAS", "primary")
                                .toString()
                                .contains("master-link-status, ok"));
                assertFailoverKeepsEntries(session, primary, replica);
            }
        }
    }

    private static void assertFailoverKeepsEntries(
            Driver.Session session, RedisServer primary, RedisServer replica) {
        SemCache cache = session.newCache(KEY).build();
        waitForLayer(cache, "before the outage", Layer.LOCAL);
        waitUntil(() -> replica.execute("DBSIZE").equals(1L));
        primary.close();

        assertModelAnswers(cache);
        waitUntil(() -> replica.execute("ROLE").toString().startsWith("[master"));
        waitUntil(() -> cache.get("before the outage").isPresent());
        assertCachingResumes(cache, replica);
    }
}
