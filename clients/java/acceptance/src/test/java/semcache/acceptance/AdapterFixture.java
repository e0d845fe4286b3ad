package semcache.acceptance;

import static org.assertj.core.api.Assertions.assertThat;

import static semcache.testkit.Polling.waitUntil;

import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;

import semcache.CacheOptions;
import semcache.SemCache;
import semcache.SemCacheClient;
import semcache.testkit.ModelServer;
import semcache.testkit.RedisServer;
import semcache.testkit.WordEmbedder;
import semcache.transport.LettuceTransport;

import java.time.Duration;

/** A Redis server for each test class, and an empty cache and a model server for each test. */
abstract class AdapterFixture {
    static final String KEY = "support";
    static final String QUESTION = "How do I reset a password?";
    static final String PARAPHRASE = "How can I reset the password?";
    static final CacheOptions DEFAULTS = CacheOptions.create();
    static final Duration LONG_TIMEOUT = Duration.ofSeconds(60);

    @AutoClose static RedisServer server;
    @AutoClose static SemCacheClient client;

    @AutoClose final ModelServer model = new ModelServer();
    final SemCache cache =
            client.newCache(KEY)
                    .embedder(WordEmbedder::embedText)
                    .embedTimeout(LONG_TIMEOUT)
                    .localSize(0)
                    .build();
    Bot.Settings settings = new Bot.Settings(model.getUrl());

    @BeforeAll
    static void startServer() {
        server = RedisServer.start();
        client = new SemCacheClient(LettuceTransport.create(server.getUrl()), LONG_TIMEOUT);
    }

    @BeforeEach
    void clearServer() {
        server.execute("FLUSHALL");
    }

    /** A stream's answer is stored, and a lease is released, in the background. */
    static void waitForLeasesToEnd() {
        waitUntil(() -> server.getCounter(KEY, "leases") == 0);
    }

    static void assertNothingStored() {
        waitForLeasesToEnd();
        assertThat(server.getCounter(KEY, "entries")).isZero();
    }
}
