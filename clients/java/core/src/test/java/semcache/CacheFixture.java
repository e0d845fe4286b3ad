package semcache;

import static semcache.testkit.Polling.waitUntil;

import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;

import semcache.testkit.RedisServer;

import java.util.concurrent.atomic.AtomicInteger;

/** A server for each test class, and an empty cache for each test. */
abstract class CacheFixture {
    static final String KEY = "support";
    static final String QUESTION = "How do I reset a password?";
    static final String PARAPHRASE = "How can I reset the password?";
    static final CacheOptions DEFAULTS = CacheOptions.create();

    @AutoClose static RedisServer server;

    @AutoClose Driver.Session session;
    SemCache cache;
    final AtomicInteger callCount = new AtomicInteger();

    Driver getDriver() {
        return Driver.LETTUCE;
    }

    @BeforeAll
    static void startServer() {
        server = RedisServer.start();
    }

    @BeforeEach
    void createCache() {
        server.execute("FLUSHALL");
        session = getDriver().connect(server.port, Driver.LONG_TIMEOUT);
        cache = session.newCache(KEY).build();
    }

    Reply callModel(String question) {
        return Reply.of("answer " + callCount.incrementAndGet());
    }

    Answer ask(String question, CacheOptions options) {
        return cache.ask(question, options, this::callModel);
    }

    void waitForLeaseCount(long expected) {
        waitUntil(() -> server.getCounter(KEY, "leases") == expected);
    }
}
