package semcache.benchmarks;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.lettuce.core.RedisClient;
import io.lettuce.core.api.StatefulRedisConnection;
import io.lettuce.core.codec.StringCodec;
import io.lettuce.core.output.ValueOutput;
import io.lettuce.core.protocol.CommandArgs;
import io.lettuce.core.protocol.ProtocolKeyword;

import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.BenchmarkMode;
import org.openjdk.jmh.annotations.Level;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;

import redis.clients.jedis.CommandArguments;

import semcache.CacheOptions;
import semcache.Reply;
import semcache.SemCache;
import semcache.SemCacheClient;
import semcache.testkit.RedisServer;
import semcache.transport.JedisTransport;
import semcache.transport.LettuceTransport;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;

/**
 * Times a hit on a 500-byte answer: as a bare SEMCACHE.GET, through {@code ask}, and from the local
 * tier.
 */
@State(Scope.Benchmark)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.MICROSECONDS)
public class HitBenchmark {
    static final List<String> CASES =
            List.of("jedis bare", "jedis ask", "lettuce bare", "lettuce ask", "local ask");

    private static final String KEY = "benchmark";
    private static final String QUESTION = "How do I reset a password?";
    private static final String ANSWER = "Open Settings, then Help.".repeat(20);
    private static final Duration TIMEOUT = Duration.ofSeconds(10);
    private static final byte[] GET = "SEMCACHE.GET".getBytes(US_ASCII);
    private static final ProtocolKeyword LETTUCE_GET = () -> GET;

    @Param({"0", "3"})
    public int pairCount;

    private final List<AutoCloseable> resources = new ArrayList<>();
    private final List<String> scopeArguments = new ArrayList<>();
    private CacheOptions options = CacheOptions.create();
    private List<Supplier<String>> cases;
    private Supplier<String> currentCase;
    private int iterationCount;

    @Setup
    public void startServer() {
        for (int index = 0; index < pairCount; index++) {
            options = options.scope("name" + index, "value" + index);
            scopeArguments.addAll(List.of("SCOPE", "name" + index, "value" + index));
        }
        var server = addResource(RedisServer.start());
        var jedis = addResource(redis.clients.jedis.RedisClient.create(server.getUrl()));
        var lettuce = addResource(RedisClient.create(server.getUrl()));
        var connection = lettuce.connect();
        var jedisClient = addResource(new SemCacheClient(JedisTransport.from(jedis), TIMEOUT));
        var lettuceClient =
                addResource(
                        new SemCacheClient(LettuceTransport.from(lettuce, connection), TIMEOUT));
        SemCache jedisCache = jedisClient.newCache(KEY).localSize(0).build();
        SemCache lettuceCache = lettuceClient.newCache(KEY).localSize(0).build();
        SemCache localCache = jedisClient.newCache(KEY).build();
        jedisCache.put(QUESTION, options, Reply.of(ANSWER));
        cases =
                List.of(
                        () -> sendBareGet(jedis),
                        () -> ask(jedisCache),
                        () -> sendBareGet(connection),
                        () -> ask(lettuceCache),
                        () -> ask(localCache));
        if (!cases.stream().map(Supplier::get).allMatch(ANSWER::equals)) {
            throw new IllegalStateException("a case did not return the stored answer");
        }
    }

    /** The cases alternate, so that a change in the machine's load affects all of them alike. */
    @Setup(Level.Iteration)
    public void selectNextCase() {
        currentCase = cases.get(iterationCount++ % cases.size());
    }

    @Benchmark
    public String readAnswer() {
        return currentCase.get();
    }

    @TearDown
    public void stopServer() throws Exception {
        for (AutoCloseable resource : resources.reversed()) {
            resource.close();
        }
    }

    private <T extends AutoCloseable> T addResource(T resource) {
        resources.add(resource);
        return resource;
    }

    private String ask(SemCache cache) {
        return cache.ask(QUESTION, options, HitBenchmark::rejectMiss).text();
    }

    private static Reply rejectMiss(String question) {
        throw new IllegalStateException("the lookup missed: " + question);
    }

    private String sendBareGet(redis.clients.jedis.RedisClient jedis) {
        var arguments = new CommandArguments(() -> GET).key(KEY).add(QUESTION);
        scopeArguments.forEach(arguments::add);
        return new String((byte[]) jedis.executeCommand(arguments), UTF_8);
    }

    private String sendBareGet(StatefulRedisConnection<String, String> connection) {
        var arguments = new CommandArgs<>(StringCodec.UTF8).addKey(KEY).add(QUESTION);
        scopeArguments.forEach(arguments::add);
        return connection
                .sync()
                .dispatch(LETTUCE_GET, new ValueOutput<>(StringCodec.UTF8), arguments);
    }
}
