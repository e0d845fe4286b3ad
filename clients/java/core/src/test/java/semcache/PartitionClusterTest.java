package semcache;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import static semcache.testkit.Polling.waitUntil;

import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.EnumSource;

import semcache.testkit.RedisCluster;
import semcache.testkit.RedisServer;

import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;

/** A partitioned cache with many tenants, and during changes of a Cluster. */
@ParameterizedClass
@EnumSource(
        value = Driver.class,
        names = {"LETTUCE", "JEDIS"})
class PartitionClusterTest {
    private static final String QUESTION = CacheFixture.QUESTION;
    private static final int TENANT_COUNT = Integer.getInteger("tenantCount", 1000);

    /** Its registry and settings hash are not on the first primary. */
    private static final String NAME = "shop";

    @Parameter Driver driver;
    @AutoClose final RedisCluster cluster = new RedisCluster();

    private static CacheOptions forTenant(int tenant) {
        return PartitionFixture.forTenant(tenant);
    }

    private long findSlot(int tenant) {
        return (Long) cluster.nodes.get(1).execute("CLUSTER", "KEYSLOT", NAME + ":" + tenant);
    }

    private int findTenant(int primaryIndex) {
        return IntStream.range(0, 100)
                .filter(tenant -> findSlot(tenant) * 3 / 16384 == primaryIndex)
                .findFirst()
                .orElseThrow();
    }

    @BeforeEach
    void disableFailover() {
        cluster.disableFailover();
    }

    @Test
    void manyTenantsShareThreadsAndConnections() {
        var threads = ManagementFactory.getThreadMXBean();
        try (var session = driver.connectCluster(cluster.nodes.get(1), Driver.LONG_TIMEOUT)) {
            SemCache cache = session.client().newCache(NAME).partitionBy("tenant").build();
            int initialThreadCount = threads.getThreadCount();
            threads.resetPeakThreadCount();
            List<Miss> misses =
                    IntStream.range(0, TENANT_COUNT)
                            .mapToObj(tenant ->
                                    cache.async().lookUp(QUESTION, forTenant(tenant), null))
                            .toList()
                            .stream()
                            .map(lookup -> (Miss) lookup.join())
                            .toList();

            // Each key has a lease, so each needs its own RENEW.
            waitUntil(() -> countCommands("semcache.renew") >= 2L * TENANT_COUNT);
            IntStream.range(0, TENANT_COUNT)
                    .mapToObj(tenant -> misses.get(tenant).storeAsync(Reply.of("for " + tenant)))
                    .toList()
                    .forEach(CompletableFuture::join);

            for (int tenant = 0; tenant < TENANT_COUNT; tenant++) {
                assertThat(cache.get(QUESTION, forTenant(tenant)))
                        .map(Answer::text)
                        .contains("for " + tenant);
            }
            assertThat(cache.clear()).isEqualTo(TENANT_COUNT);
            // Netty and the virtual threads each start up to one thread per processor.
            assertThat(threads.getPeakThreadCount() - initialThreadCount)
                    .isLessThan(30 + 3 * Runtime.getRuntime().availableProcessors());
            for (RedisServer node : cluster.nodes) {
                assertThat(node.execute("CLIENT", "LIST").toString().lines()).hasSizeLessThan(25);
            }
        }
    }

    private long countCommands(String name) {
        return cluster.nodes.stream()
                .flatMap(node -> node.execute("INFO", "commandstats").toString().lines())
                .filter(line -> line.toLowerCase(Locale.ROOT).startsWith("cmdstat_" + name + ":"))
                .mapToLong(line -> Long.parseLong(line.split("[=,]")[1]))
                .sum();
    }

    @Test
    void invalidationFollowsMigrationAndFailover() {
        RedisServer source = cluster.nodes.get(2);
        RedisServer target = cluster.nodes.get(1);
        int migrating = findTenant(2);
        int failing = findTenant(0);
        try (var session = driver.connectCluster(target, Duration.ofSeconds(10))) {
            SemCache cache = session.newCache(NAME).partitionBy("tenant").build();
            cache.put(QUESTION, forTenant(migrating), Reply.of("text"));

            long slot = findSlot(migrating);
            Object targetId = target.execute("CLUSTER", "MYID");
            target.execute(
                    "CLUSTER", "SETSLOT", slot, "IMPORTING", source.execute("CLUSTER", "MYID"));
            source.execute("CLUSTER", "SETSLOT", slot, "MIGRATING", targetId);
            source.execute(
                    "MIGRATE", RedisServer.HOST, target.port, NAME + ":" + migrating, 0, 60_000);
            assertThat(cache.clear()).as("after ASK").isOne();

            List.of(target, source)
                    .forEach(node -> node.execute("CLUSTER", "SETSLOT", slot, "NODE", targetId));
            target.execute(
                    "SEMCACHE.PUT", NAME + ":" + migrating, QUESTION, "text", "TICKET", "now");
            assertThat(cache.clear()).as("after MOVED").isOne();

            cache.put(QUESTION, forTenant(migrating), Reply.of("text"));
            cache.put(QUESTION, forTenant(failing), Reply.of("text"));
            RedisServer replica = cluster.nodes.getLast();
            waitUntil(() -> replica.getCounter(NAME + ":" + failing, "entries") == 1);
            cluster.nodes.getFirst().close();

            assertThatThrownBy(cache::clear)
                    .isInstanceOfSatisfying(
                            PartitionException.class,
                            error ->
                                    assertThat(error.getErrors())
                                            .containsOnlyKeys(NAME + ":" + failing));
            assertThat(cache.get(QUESTION, forTenant(migrating))).isEmpty();

            replica.execute("CLUSTER", "FAILOVER", "TAKEOVER");
            waitUntil(() -> cache.clear() >= 0);
            assertThat(replica.getCounter(NAME + ":" + failing, "entries")).isZero();
            waitUntil(() -> cache.ask(QUESTION, forTenant(failing), Reply::of).isHit());
        }
    }
}
