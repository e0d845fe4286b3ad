package semcache.boot;

import static org.assertj.core.api.Assertions.assertThat;

import static semcache.testkit.Polling.waitUntil;

import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;

import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.springframework.ai.chat.client.ChatClient;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.context.ApplicationContext;

import redis.clients.jedis.RedisClient;

import semcache.CacheOptions;
import semcache.SemCache;
import semcache.testkit.ModelServer;
import semcache.testkit.RedisServer;

import java.util.List;

class SemCacheAutoConfigurationTest {
    private static final String KEY = "semcache:shop";
    private static final String QUESTION = "How do I reset a password?";

    @EnableAutoConfiguration
    static class Application {}

    @AutoClose final RedisServer server = RedisServer.start();
    @AutoClose final ModelServer model = new ModelServer();

    private final ApplicationContextRunner runner =
            new ApplicationContextRunner()
                    .withUserConfiguration(Application.class)
                    .withPropertyValues(
                            "spring.application.name=shop",
                            "spring.ai.openai.base-url=" + model.getUrl(),
                            "spring.ai.openai.api-key=unused",
                            "spring.ai.openai.embedding.model=words",
                            "spring.data.redis.url=" + server.getUrl(),
                            "semcache.timeout=60s",
                            "semcache.embed-timeout=60s");

    private static void assertAnswer(ApplicationContext context, String question, String expected) {
        ChatClient chat = context.getBean(ChatClient.Builder.class).build();
        assertThat(chat.prompt(question).call().content()).isEqualTo(expected);
    }

    private static void assertParaphraseHits(ApplicationContext context) {
        assertAnswer(context, QUESTION, "Answer 1");
        assertAnswer(context, "How can I reset the password?", "Answer 1");
    }

    @Test
    void usesRedisEmbedderAndRegistryOfApplication() {
        var registry = new SimpleMeterRegistry();
        CacheOptionsProvider provider = () -> CacheOptions.create().user("alice");

        runner.withBean(MeterRegistry.class, () -> registry)
                .withBean(CacheOptionsProvider.class, () -> provider)
                .withPropertyValues(
                        "semcache.scope.tenant=acme", "semcache.tags=faq", "semcache.ttl=600")
                .run(SemCacheAutoConfigurationTest::assertParaphraseHits);

        assertThat(registry.get("semcache.lookups").tag("layer", "semantic").timer().count())
                .isOne();
        assertThat(server.scanField(KEY, "user")).containsExactly("alice");
        assertThat(server.scanField(KEY, "scope")).asString().contains("tenant, acme");
        assertThat(server.scanField(KEY, "tags")).containsExactly(List.of("faq"));
        assertThat((Long) server.scanField(KEY, "pttl").getFirst()).isBetween(1L, 600_000L);
        assertThat(server.execute("SEMCACHE.INFO", KEY)).asString().contains("embedder, words");
    }

    @Test
    void propertiesEnablePartitionsAndReplicaReads() {
        CacheOptionsProvider provider = () -> CacheOptions.create().scope("tenant", "acme");
        String partition = KEY + ":acme";

        try (var replica = RedisServer.start("--replicaof", RedisServer.HOST, server.port)) {
            runner.withBean(CacheOptionsProvider.class, () -> provider)
                    .withPropertyValues(
                            "semcache.partition-by=tenant",
                            "semcache.read-from-replicas=true",
                            "semcache.local-size=0")
                    .run(context ->
                            waitUntil(() -> {
                                assertAnswer(context, QUESTION, "Answer 1");
                                return replica.getCounter(partition, "hits-exact") > 0;
                            }));
        }
        assertThat(server.getCounter(partition, "entries")).isOne();
    }

    @Test
    void usesJedisBean() {
        var jedis = RedisClient.create(server.getUrl());

        runner.withBean(RedisClient.class, () -> jedis)
                .run(SemCacheAutoConfigurationTest::assertParaphraseHits);

        assertThat(jedis.getPool().getBorrowedCount()).isGreaterThan(3);
    }

    @Test
    void keyIncludesEndpointFromProperties() {
        runner.run(SemCacheAutoConfigurationTest::assertParaphraseHits);

        runner.withPropertyValues("spring.ai.openai.organization-id=other")
                .run(context -> assertAnswer(context, QUESTION, "Answer 2"));
        runner.withPropertyValues("spring.ai.openai.api-key=rotated")
                .run(context -> assertAnswer(context, QUESTION, "Answer 1"));
    }

    @Test
    void startsAndAnswersWithoutRedis() {
        server.close();

        runner.withPropertyValues("semcache.url=" + server.getUrl())
                .run(context -> assertAnswer(context, QUESTION, "Answer 1"));
    }

    @Test
    void propertyDisablesCache() {
        runner.withPropertyValues("semcache.enabled=false")
                .run(context -> assertThat(context).doesNotHaveBean(SemCache.class));
    }
}
