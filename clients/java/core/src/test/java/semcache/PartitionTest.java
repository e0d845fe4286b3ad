package semcache;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import static semcache.testkit.Polling.waitUntil;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.CsvSource;

import semcache.testkit.Polling;

import java.time.Duration;
import java.util.List;
import java.util.Map;

@ParameterizedClass(name = "{0}, Cluster {1}")
@CsvSource({"LETTUCE_RESP2,false", "JEDIS_RESP2,false", "LETTUCE,true", "JEDIS,true"})
class PartitionTest extends PartitionFixture {
    private static final String REGISTRY = NAME + "::partitions";
    private static final Selector PROMOTION = Selector.create().tags("promo");

    private void fillPartitions() {
        TENANTS.forEach(tenant -> ask(QUESTION, forTenant(tenant).tags("promo")));
    }

    private String getSetting(String tenant, String name) {
        List<?> settings = (List<?>) executeOnKey("SEMCACHE.CONFIG", NAME + ":" + tenant);
        return settings.get(settings.indexOf(name) + 1).toString();
    }

    @Test
    void eachTenantHasItsOwnKey() {
        fillPartitions();
        cache.put(QUESTION, forTenant("a:b {商}"), Reply.of("stored"));

        assertThat(TENANTS)
                .extracting(tenant -> ask(PARAPHRASE, forTenant(tenant)))
                .allMatch(answer -> answer.layer() == Layer.SEMANTIC)
                .extracting(Answer::text)
                .doesNotHaveDuplicates();
        assertThat(TENANTS).allMatch(tenant -> getCounter(tenant, "entries") == 1);
        assertThat(primaries).extracting(this::findTenant).doesNotHaveDuplicates();
        assertThat(getCounter("a%3Ab%20%7B%E5%95%86%7D", "entries")).isOne();
        assertThat(cache.listPartitions()).hasSize(13).containsAll(TENANTS).contains("a:b {商}");
    }

    @Test
    void missingTenantIsAnError() {
        for (CacheOptions options : List.of(CacheOptions.create().user("alice"), forTenant(""))) {
            assertThatIllegalArgumentException().isThrownBy(() -> ask(QUESTION, options));
            assertThatIllegalArgumentException().isThrownBy(() -> cache.get(QUESTION, options));
            assertThatIllegalArgumentException()
                    .isThrownBy(() -> cache.put(QUESTION, options, Reply.of("text")));
            assertThatThrownBy(cache.async().get(QUESTION, options)::join)
                    .hasCauseInstanceOf(IllegalArgumentException.class)
                    .hasMessageContaining("'tenant'");
        }
        assertThatIllegalArgumentException()
                .isThrownBy(() -> cache.invalidate(Selector.create().ids(1)));
        assertThatIllegalArgumentException()
                .isThrownBy(() -> cache.invalidate(PROMOTION.scope("tenant", "")));
        assertThat(callCount).hasValue(0);
        assertThat(ask(QUESTION, CacheOptions.create().mode(Mode.BYPASS)).reason())
                .isEqualTo("bypass");
        assertThat(primaries).allMatch(primary -> primary.execute("DBSIZE").equals(0L));
    }

    @Test
    void invalidNamesAreRejected() {
        for (String name : List.of("", "{support}", "support:")) {
            assertThatIllegalArgumentException()
                    .isThrownBy(session.newCache(name).partitionBy("tenant")::build);
        }
        assertThatIllegalArgumentException()
                .isThrownBy(() -> session.newCache(NAME).partitionBy("user"));
        assertThatIllegalStateException()
                .isThrownBy(() -> session.newCache(NAME).build().clearPartition("acme"));
    }

    @Test
    void invalidationReachesNamedTenantOrAll() {
        fillPartitions();

        assertThat(cache.invalidate(PROMOTION.scope("tenant", "0"))).isOne();
        assertThat(cache.clearPartition(1)).isOne();
        SemCache bound =
                session.newCache(NAME).partitionBy("tenant").defaults(forTenant(2)).build();
        assertThat(bound.invalidate(PROMOTION)).isOne();
        assertThat(cache.invalidate(Selector.create().question(PARAPHRASE))).isEqualTo(9);

        fillPartitions();
        assertThat(cache.async().clear().join()).isEqualTo(12);
        assertThat(TENANTS).allMatch(tenant -> cache.get(QUESTION, forTenant(tenant)).isEmpty());
    }

    @Test
    void invalidationRejectsFirstAnswerThatIsBeingGenerated() {
        SemCache other = session.newCache(NAME).partitionBy("tenant").build();
        for (Mode mode : List.of(Mode.NORMAL, Mode.REFRESH, Mode.SHADOW)) {
            CacheOptions options = forTenant(mode).tags("promo").mode(mode);
            var miss = (Miss) cache.lookUp(QUESTION, options, null);

            other.invalidate(PROMOTION);

            assertThat(miss.store(Reply.of("stale")).id()).isZero();
            assertThat(getCounter(mode.name(), "entries")).isZero();
            assertThat(ask(QUESTION, options).id()).isPositive();
        }
    }

    @Test
    void failedPartitionIsReportedAfterOthersAreUpdated() {
        fillPartitions();
        executeOnKey("SET", NAME + ":3", "another type");

        for (Runnable operation :
                List.<Runnable>of(cache::clear, () -> cache.changeSettings(Map.of("ttl", 60)))) {
            assertThatThrownBy(operation::run)
                    .hasMessageContaining("1 of 12", "WRONGTYPE")
                    .isInstanceOfSatisfying(
                            PartitionException.class,
                            error -> assertThat(error.getErrors()).containsOnlyKeys(NAME + ":3"));
        }
        assertThat(TENANTS)
                .filteredOn(tenant -> !tenant.equals("3"))
                .allMatch(tenant -> getCounter(tenant, "entries") == 0)
                .allMatch(tenant -> getSetting(tenant, "ttl").equals("60"));
    }

    @Test
    void settingsReachExistingAndLaterPartitions() {
        ask(QUESTION, forTenant("early"));
        cache.changeSettings("special", Map.of("max-entries", 9));
        cache.changeSettings(Map.of("MAX_ENTRIES", 5, "guards", false));
        assertThatThrownBy(() -> cache.changeSettings(Map.of("max-entries", "many")))
                .isInstanceOf(SemCacheException.class);
        ask(QUESTION, forTenant("late"));

        assertThat(List.of("early", "special", "late"))
                .extracting(tenant -> getSetting(tenant, "max-entries"))
                .containsExactly("5", "9", "5");
        assertThat(cache.getSettings()).containsEntry("guards", "no");

        cache.async().changeSettings("special", Map.of("max-entries", "default")).join();
        assertThat(cache.getSettings("special")).containsEntry("max-entries", "5");
    }

    @Test
    void hitsContinueAndNothingIsStoredIfJoinFails() {
        ask(QUESTION, forTenant("acme"));
        executeOnKey("SET", REGISTRY, "another type");
        cache = session.newCache(NAME).partitionBy("tenant").build();

        assertThat(ask(PARAPHRASE, forTenant("acme")).layer()).isEqualTo(Layer.SEMANTIC);
        assertThat(ask(QUESTION, forTenant("new")).reason()).isEqualTo("fault");
        assertThatThrownBy(() -> cache.put(QUESTION, forTenant("new"), Reply.of("text")))
                .isInstanceOf(SemCacheException.class);
        assertThatThrownBy(cache::clear).isInstanceOf(SemCacheException.class);
        assertThat(executeOnKey("EXISTS", NAME + ":new")).isEqualTo(0L);
    }

    @Test
    void idleEmptyPartitionIsPruned() {
        cache.changeSettings(Map.of("max-entries", 5));
        // Unlike a join, this starts no pruning.
        var keyspace = new Keyspace(session.client(), NAME, "tenant", new CacheListener() {});
        var registry = new PartitionRegistry(keyspace, new PartitionSettings(keyspace));
        List.of("empty", "used")
                .forEach(id -> registry.registerPartition(keyspace.getPartition(id)));
        executeOnKey("SEMCACHE.PUT", NAME + ":used", QUESTION, "text");
        executeOnKey(
                "ZADD",
                REGISTRY,
                1_700_000_000_000L,
                "empty",
                1_700_000_000_001L,
                "used",
                "+inf",
                "archived");

        ask(QUESTION, forTenant("new"));

        waitUntil(() -> !cache.listPartitions().contains("empty"));
        assertThat(cache.listPartitions()).containsExactlyInAnyOrder("used", "new", "archived");
        assertThat(getSetting("empty", "max-entries")).isEqualTo("0");
        assertThat(getSetting("used", "max-entries")).isEqualTo("5");
    }

    @Test
    void localTierDropsOnlyInvalidatedPartition() {
        for (String tenant : TENANTS) {
            waitUntil(() -> ask(QUESTION, forTenant(tenant)).layer() == Layer.LOCAL);
        }
        waitUntil(() -> TENANTS.stream().allMatch(id -> getCounter(id, "hits-touched") > 0));

        for (var primary : primaries) {
            String tenant = findTenant(primary);
            waitUntil(() -> ask(QUESTION, forTenant(tenant)).layer() == Layer.LOCAL);
            primary.execute("SEMCACHE.INVALIDATE", NAME + ":" + tenant, "QUESTION", QUESTION);
            // One pong allows local hits for 100 ms.
            Polling.sleepMillis(150);
            assertThat(cache.get(QUESTION, forTenant(tenant))).isEmpty();
            assertThat(primary.execute("CLIENT", "LIST", "TYPE", "pubsub"))
                    .asString()
                    .hasLineCount(1)
                    .contains(" psub=1 ");
        }
        assertThat(TENANTS)
                .filteredOn(tenant -> cache.get(QUESTION, forTenant(tenant)).isPresent())
                .hasSize(TENANTS.size() - primaries.size());
    }

    private long countReplicaHits(String key) {
        return replica.getCounter(key, "hits-exact");
    }

    @Test
    void replicaServesHitsAndReportsThem() {
        String tenant = findTenant(primaries.getFirst());
        String key = NAME + ":" + tenant;
        cache =
                session.newCache(NAME)
                        .partitionBy("tenant")
                        .readFromReplicas(true)
                        .localSize(0)
                        .build();

        waitUntil(() -> ask(QUESTION, forTenant(tenant)).isHit() && countReplicaHits(key) >= 5);
        waitUntil(() -> getCounter(tenant, "hits-touched") == countReplicaHits(key));
        assertThat(getCounter(tenant, "hits-exact")).isPositive();

        for (int round = 0; round < 20; round++) {
            ask(QUESTION, forTenant(tenant));
            assertThat(cache.clear()).isOne();
            assertThat(cache.get(QUESTION, forTenant(tenant))).isEmpty();
            assertThat(cache.get(QUESTION, forTenant(tenant))).isEmpty();
        }
    }

    @Test
    void laggingReplicaFailsInvalidationAndIsNoLongerRead() {
        // The cache has no partitions, and its key is on the replica's primary.
        String key = NAME + ":" + findTenant(primaries.getFirst());
        try (var shortTimeout = connectClient(Duration.ofSeconds(1))) {
            SemCache reader = session.newCache(key).readFromReplicas(true).build();
            SemCache writer = shortTimeout.newCache(key).readFromReplicas(true).build();
            reader.put(QUESTION, CacheOptions.create(), Reply.of("old"));
            waitUntil(() -> {
                reader.get(PARAPHRASE + " " + callCount.incrementAndGet());
                return replica.getCounter(key, "misses") + replica.getCounter(key, "hits-semantic")
                        > 0;
            });
            waitUntil(() -> reader.get(QUESTION).orElseThrow().layer() == Layer.LOCAL);

            // The replica still answers lookups and PING, but applies no write.
            replica.execute("CLIENT", "PAUSE", 120_000, "WRITE");
            primaries.getFirst().execute("SEMCACHE.INVALIDATE", key, "ALL");
            long invalidatedAt = System.nanoTime();
            waitUntil(() -> {
                Throwable error = catchThrowable(writer::clear);
                assertThat(error).isInstanceOf(SemCacheException.class);
                return error.getMessage().contains("0 of 1 replicas");
            });
            waitUntil(() -> System.nanoTime() - invalidatedAt > Duration.ofSeconds(3).toNanos());

            assertThat(replica.getCounter(key, "entries")).isOne();
            for (int count = 0; count < 10; count++) {
                assertThat(reader.get(QUESTION)).isEmpty();
            }
        }
    }
}
