package semcache;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import static semcache.testkit.Polling.waitUntil;

import io.micrometer.core.instrument.simple.SimpleMeterRegistry;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.EnumSource;

import semcache.micrometer.MicrometerListener;
import semcache.testkit.WordEmbedder;

import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.IntStream;
import java.util.stream.Stream;

@ParameterizedClass
@EnumSource(Driver.class)
class LookupTest extends CacheFixture {
    @Parameter Driver driver;

    @Override
    Driver getDriver() {
        return driver;
    }

    @Test
    void askUsesEachLayerAndEmbedsOnlyAfterExactMiss() {
        List<String> embedded = new CopyOnWriteArrayList<>();
        var registry = new SimpleMeterRegistry();
        cache =
                session.newCache(KEY)
                        .listener(new MicrometerListener(registry))
                        .embedder(text -> {
                            embedded.add(text);
                            return WordEmbedder.embedText(text);
                        })
                        .build();

        List<Answer> answers =
                Stream.of(QUESTION, QUESTION, PARAPHRASE, PARAPHRASE)
                        .map(question -> ask(question, DEFAULTS))
                        .toList();

        assertThat(answers)
                .extracting(Answer::layer)
                .containsExactly(Layer.MODEL, Layer.EXACT, Layer.SEMANTIC, Layer.ALIAS);
        assertThat(answers).extracting(Answer::text).containsOnly("answer 1");
        assertThat(answers)
                .extracting(Answer::id)
                .containsOnly(answers.getFirst().id())
                .doesNotContain(0L);
        assertThat(answers.get(2).question()).isEqualTo(QUESTION);
        assertThat(answers.get(2).score()).isGreaterThan(0.99);
        assertThat(embedded).containsExactly(QUESTION, PARAPHRASE);
        for (Answer answer : answers) {
            assertThat(
                            registry.get("semcache.lookups")
                                    .tag("layer", answer.layer().toString())
                                    .timer()
                                    .count())
                    .isOne();
        }
        assertThat(registry.get("semcache.misses").tag("reason", "no-match").counter().count())
                .isOne();
    }

    @Test
    void putStoresTagsGroupCostAndLargeAnswer() {
        String text = "很长的回答😀".repeat(50_000);
        var reply =
                Reply.of(text).withTags(List.of("document-1")).withGroup("passwords").withCost(12);

        long id =
                cache.put(QUESTION, DEFAULTS.tags("faq").ttl(Duration.ofMinutes(5)), reply)
                        .orElseThrow();

        assertThat(cache.get(PARAPHRASE).orElseThrow())
                .extracting(Answer::text, Answer::id)
                .containsExactly(text, id);
        assertThat(server.scanField(KEY, "tags"))
                .singleElement()
                .asString()
                .contains("faq", "document-1");
        assertThat(server.scanField(KEY, "group")).containsExactly("passwords");
        assertThat((Long) server.scanField(KEY, "pttl").getFirst()).isBetween(1L, 300_000L);
        assertThat(server.getCounter(KEY, "tokens-saved")).isEqualTo(12);
        assertThat(cache.put("What is my balance?", DEFAULTS, Reply.of("Your balance is $12.")))
                .isEmpty();
    }

    @Test
    void rejectedRequestDoesNotDisableCacheForOthers() {
        ask(QUESTION, DEFAULTS);
        SemCache otherEmbedder = session.newCache(KEY).embedder(_ -> new float[] {1, 2}).build();

        assertThat(otherEmbedder.ask(PARAPHRASE, this::callModel).reason()).isEqualTo("fault");
        assertThat(otherEmbedder.ask(" ", this::callModel).reason()).isEqualTo("fault");
        assertThat(otherEmbedder.ask(QUESTION, this::callModel).layer()).isEqualTo(Layer.EXACT);
        assertThatThrownBy(() -> otherEmbedder.put(PARAPHRASE, DEFAULTS, Reply.of("text")))
                .isInstanceOfSatisfying(
                        SemCacheException.class, error -> assertThat(error.isOutage()).isFalse())
                .hasMessageContaining("dimension");
    }

    @Test
    void concurrentAsksMakeOneModelCall() {
        var reply = new CompletableFuture<Reply>();
        var answers =
                IntStream.range(0, 200)
                        .mapToObj(index ->
                                cache.async()
                                        .ask(
                                                index % 2 == 0 ? QUESTION : PARAPHRASE,
                                                _ -> {
                                                    callCount.incrementAndGet();
                                                    return reply;
                                                }))
                        .toList();
        waitUntil(() -> callCount.get() > 0);

        reply.complete(Reply.of("text"));

        assertThat(answers)
                .extracting(CompletableFuture::join)
                .extracting(Answer::text)
                .containsOnly("text");
        assertThat(callCount).hasValue(1);
    }
}
