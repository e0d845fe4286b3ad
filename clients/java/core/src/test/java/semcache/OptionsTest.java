package semcache;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import org.junit.jupiter.api.Test;

import semcache.testkit.WordEmbedder;

import java.time.Duration;
import java.util.List;
import java.util.function.Supplier;

class OptionsTest extends CacheFixture {
    private static final CacheOptions ALICE = DEFAULTS.user("alice").fallback(Fallback.USER);
    private static final CacheOptions BOB = DEFAULTS.user("bob").fallback(Fallback.USER);

    @Test
    void scopesAndUsersShareNothingByDefault() {
        var variants =
                List.of(
                        DEFAULTS,
                        DEFAULTS.scope("tenant", "a"),
                        DEFAULTS.scope("tenant", "b"),
                        DEFAULTS.user("a?"),
                        DEFAULTS.user("a\ud800"),
                        DEFAULTS.user(1234567890123456789L),
                        DEFAULTS.user(1234567890123456790L));
        for (CacheOptions options : variants) {
            assertThat(
                            cache.ask(
                                            QUESTION,
                                            options,
                                            question -> callModel(question).asGeneral())
                                    .isHit())
                    .isFalse();
        }
        assertThat(variants)
                .extracting(options -> ask(QUESTION, options).text())
                .doesNotHaveDuplicates();
        assertThat(callCount).hasValue(variants.size());
    }

    @Test
    void ambiguousOptionsAreRejected() {
        assertThatThrownBy(() -> DEFAULTS.scope("tenant", null)).hasMessageContaining("tenant");
        assertThatThrownBy(() -> DEFAULTS.scope("user", "alice")).hasMessageContaining("private");
        assertThatThrownBy(() -> DEFAULTS.scope("tenant", new Object()))
                .hasMessageContaining("java.lang.Object");
        assertThatThrownBy(() -> DEFAULTS.user(1.5e20)).hasMessageContaining("Double");
        assertThatThrownBy(() -> DEFAULTS.threshold(Double.NaN)).hasMessageContaining("NaN");
        assertThatThrownBy(() -> ask(QUESTION, DEFAULTS.promptVersion("2")))
                .hasMessageContaining("chat adapter");
        assertThatThrownBy(() -> cache.invalidate(Selector.create()))
                .hasMessageContaining("clear()");
        assertThatThrownBy(() -> Selector.create().scope("tenant", "a").tags())
                .hasMessageContaining("TAG");
    }

    @Test
    void userFallbackSharesOnlyGeneralImpersonalReplies() {
        ask(QUESTION, ALICE);
        assertThat(cache.get(QUESTION, BOB)).isEmpty();

        cache.ask("When does the shop open?", ALICE, _ -> Reply.of("At nine.").asGeneral());
        assertThat(cache.get("When does the shop open?", BOB))
                .map(Answer::text)
                .contains("At nine.");
        assertThat(cache.get("When does the shop open?", BOB.fallback(Fallback.NONE))).isEmpty();
        assertThat(cache.get("When does the shop open?", BOB.fallback(Fallback.FAQ))).isEmpty();

        cache.ask(
                "What is my balance?",
                ALICE.shared(true),
                _ -> Reply.of("Your balance is $12.").asGeneral());
        assertThat(cache.get("What is my balance?", ALICE)).isPresent();
        assertThat(server.scanField(KEY, "user")).containsExactlyInAnyOrder("alice", "alice", null);
    }

    @Test
    void faqFallbackReadsPinnedEntries() {
        cache.putPinned(QUESTION, DEFAULTS.ttl(Duration.ofHours(1)), Reply.of("faq"));

        assertThat(ask(PARAPHRASE, BOB.fallback(Fallback.FAQ)).text()).isEqualTo("faq");
    }

    @Test
    void bypassAndReadOnlyStoreNothing() {
        assertThat(ask(QUESTION, DEFAULTS.mode(Mode.BYPASS)).reason()).isEqualTo("bypass");
        ask(QUESTION, DEFAULTS.mode(Mode.READ_ONLY));
        assertThat(server.getCounter(KEY, "entries")).isZero();

        ask(QUESTION, DEFAULTS);
        assertThat(ask(PARAPHRASE, DEFAULTS.mode(Mode.READ_ONLY)).layer())
                .isEqualTo(Layer.SEMANTIC);
        assertThat(ask(QUESTION, DEFAULTS.mode(Mode.BYPASS)).isHit()).isFalse();
    }

    @Test
    void refreshModeReplacesAnswer() {
        ask(QUESTION, DEFAULTS);

        assertThat(ask(QUESTION, DEFAULTS.mode(Mode.REFRESH)).reason()).isEqualTo("forced");
        assertThat(ask(PARAPHRASE, DEFAULTS).text()).isEqualTo("answer 2");
    }

    @Test
    void shadowModeCallsModelAndStoresOnlyAfterMiss() {
        ask(QUESTION, DEFAULTS.mode(Mode.SHADOW));

        assertThat(ask(PARAPHRASE, DEFAULTS.mode(Mode.SHADOW)))
                .extracting(Answer::text, Answer::reason)
                .containsExactly("answer 2", "shadow");
        assertThat(server.scanField(KEY, "answer")).containsExactly("answer 1");
        assertThat(server.getCounter(KEY, "shadow-hits")).isOne();
        assertThat(server.getCounter(KEY, "hits-semantic")).isZero();
    }

    @Test
    void invalidateSelectsWithinDefaultScope() {
        SemCache acme = session.newCache(KEY).defaults(DEFAULTS.scope("tenant", "acme")).build();
        ask(QUESTION, DEFAULTS.scope("tenant", "other").tags("promo").group("passwords"));
        Supplier<Long> storeEntry =
                () ->
                        acme.ask(
                                        QUESTION,
                                        DEFAULTS.tags("promo").group("passwords"),
                                        this::callModel)
                                .id();

        assertThat(acme.invalidate(Selector.create().ids(storeEntry.get()))).isOne();
        for (Selector selector :
                List.of(
                        Selector.create().tags("promo"),
                        Selector.create().groups("passwords"),
                        Selector.create().question(PARAPHRASE))) {
            storeEntry.get();
            assertThat(acme.async().invalidate(selector).join()).isOne();
        }
        assertThat(cache.clear()).isOne();
    }

    @Test
    void negativeFeedbackBlocksPair() {
        ask(QUESTION, DEFAULTS);

        cache.async().sendFeedback(PARAPHRASE, ask(PARAPHRASE, DEFAULTS), false).join();

        assertThat(ask(PARAPHRASE, DEFAULTS).reason()).isEqualTo("blocked");
    }

    @Test
    void truncatedQuestionMatchesOnlyExactly() {
        cache =
                session.newCache(KEY)
                        .embedder(text -> WordEmbedder.embedText(text.substring(0, 250)))
                        .build();
        String start = "Please explain the usual steps for sending goods abroad. ".repeat(5);

        assertThat(ask(start + "By ship", DEFAULTS).reason()).isEqualTo("truncated");
        assertThat(ask(start + "By train", DEFAULTS).isHit()).isFalse();
        assertThat(ask(start + "By ship", DEFAULTS).layer()).isEqualTo(Layer.EXACT);
        assertThat(session.newCache(KEY).build().ask(start + "By air", this::callModel).reason())
                .isNotEqualTo("truncated");
    }
}
