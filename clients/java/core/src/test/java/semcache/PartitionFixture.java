package semcache;

import static org.assertj.core.api.Assertions.assertThat;

import static semcache.testkit.Polling.waitUntil;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.params.Parameter;

import redis.clients.jedis.exceptions.JedisMovedDataException;

import semcache.testkit.AclRules;
import semcache.testkit.RedisCluster;
import semcache.testkit.RedisServer;

import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** A standalone server and a Cluster, each with one replica, and a client under the ACL rule. */
abstract class PartitionFixture {
    static final String NAME = "support";
    static final String QUESTION = CacheFixture.QUESTION;
    static final String PARAPHRASE = CacheFixture.PARAPHRASE;

    /** In a Cluster, their keys cover all three primaries. */
    static final List<String> TENANTS = IntStream.range(0, 12).mapToObj(Integer::toString).toList();

    @AutoClose static RedisServer standalone;
    @AutoClose static RedisServer standaloneReplica;
    @AutoClose static RedisCluster cluster;

    @Parameter(0)
    Driver driver;

    @Parameter(1)
    boolean isCluster;

    Driver.Session session;
    SemCache cache;

    /** The first has {@link #replica}. */
    List<RedisServer> primaries;

    RedisServer replica;
    final AtomicInteger callCount = new AtomicInteger();

    @BeforeAll
    static void startServers() {
        standalone = RedisServer.start();
        standaloneReplica = RedisServer.start("--replicaof", RedisServer.HOST, standalone.port);
        cluster = new RedisCluster();
        cluster.disableFailover();
        for (RedisServer server : List.of(standalone, standaloneReplica)) {
            AclRules.applyRule(server, "acl.md");
        }
        for (RedisServer node : cluster.nodes) {
            AclRules.applyRule(node, "acl.md");
            AclRules.applyRule(node, "java.md");
        }
        for (RedisServer primary : List.of(standalone, cluster.nodes.getFirst())) {
            waitUntil(() -> primary.execute("ROLE").toString().contains(RedisServer.HOST));
        }
    }

    @BeforeEach
    void createCache() {
        primaries = isCluster ? cluster.nodes.subList(0, 3) : List.of(standalone);
        replica = isCluster ? cluster.nodes.getLast() : standaloneReplica;
        primaries.forEach(primary -> primary.execute("FLUSHALL"));
        session = connectClient(Driver.LONG_TIMEOUT);
        cache = session.newCache(NAME).partitionBy("tenant").build();
    }

    @AfterEach
    void closeClient() {
        replica.execute("CLIENT", "UNPAUSE");
        session.close();
        for (RedisServer primary : primaries) {
            // A background command that the rule denies would fail no other assertion. The drivers
            // ignore the failure of their own CLIENT commands.
            assertThat((List<?>) primary.execute("ACL", "LOG"))
                    .allSatisfy(entry -> assertThat(entry).asString().contains("object, client|"));
        }
    }

    Driver.Session connectClient(Duration timeout) {
        return driver.connectAsApplication(primaries.getFirst(), isCluster, timeout);
    }

    static CacheOptions forTenant(Object tenant) {
        return CacheOptions.create().scope("tenant", tenant);
    }

    Answer ask(String question, CacheOptions options) {
        return cache.ask(question, options, _ -> Reply.of("answer " + callCount.incrementAndGet()));
    }

    RedisServer findPrimary(String key) {
        try {
            primaries.getFirst().execute("EXISTS", key);
            return primaries.getFirst();
        } catch (JedisMovedDataException moved) {
            return primaries.stream()
                    .filter(node -> node.port == moved.getTargetNode().getPort())
                    .findFirst()
                    .orElseThrow();
        }
    }

    Object executeOnKey(String command, String key, Object... arguments) {
        var words = Stream.concat(Stream.of(key), Arrays.stream(arguments));
        return findPrimary(key).execute(command, words.toArray());
    }

    long getCounter(String partitionId, String counter) {
        String key = NAME + ":" + partitionId;
        return findPrimary(key).getCounter(key, counter);
    }

    /** Returns a tenant whose key is on {@code primary}. */
    String findTenant(RedisServer primary) {
        return TENANTS.stream()
                .filter(tenant -> findPrimary(NAME + ":" + tenant) == primary)
                .findFirst()
                .orElseThrow();
    }
}
