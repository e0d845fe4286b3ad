package semcache.acceptance;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import static semcache.testkit.Polling.waitUntil;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.CsvSource;

import semcache.CacheOptions;
import semcache.Fallback;
import semcache.Reply;
import semcache.Selector;
import semcache.SemCache;
import semcache.testkit.ModelServer;
import semcache.testkit.ModelServer.Completion;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;

/** The rules that both adapters keep, for calls and for streams. */
@ParameterizedClass(name = "{0}, streaming {1}")
@CsvSource({"spring-ai,false", "spring-ai,true", "langchain4j,false", "langchain4j,true"})
class AdapterRulesTest extends AdapterFixture {
    @Parameter(0)
    String framework;

    @Parameter(1)
    boolean isStreaming;

    private Bot createBot() {
        return createBot(cache);
    }

    private Bot createBot(SemCache target) {
        return framework.equals("spring-ai")
                ? new SpringAiBot(target, settings, isStreaming)
                : new LangChain4jBot(target, settings, isStreaming);
    }

    /** Returns the answer to the last question of a new conversation. */
    private String askInTurn(CacheOptions options, String... questions) {
        Bot bot = createBot();
        String answer = null;
        for (String question : questions) {
            answer = bot.chat("conversation", question, options).text();
            waitForLeasesToEnd();
        }
        return answer;
    }

    @Test
    void partitionedCacheSeparatesTenantsAndRequiresOne() {
        SemCache partitioned = client.newCache(KEY).partitionBy("tenant").build();
        List<String> answers = new ArrayList<>();
        for (String tenant : List.of("acme", "globex", "acme")) {
            answers.add(
                    createBot(partitioned)
                            .chat("id", QUESTION, DEFAULTS.scope("tenant", tenant))
                            .text());
            waitUntil(() -> server.getCounter(KEY + ":" + tenant, "entries") == 1);
        }

        assertThat(answers).containsExactly("Answer 1", "Answer 2", "Answer 1");
        assertThatThrownBy(() -> createBot(partitioned).chat("id", QUESTION, DEFAULTS))
                .hasStackTraceContaining("the scope lacks 'tenant'");
        assertThat(model.requests).hasSize(2);
        assertThat(server.execute("EXISTS", KEY)).isEqualTo(0L);
    }

    @Test
    void hitCarriesTextAndReasoning() {
        model.script =
                _ ->
                        new Completion(
                                "Open Settings.",
                                Map.of("reasoning_content", "It is there."),
                                "stop");
        var expected = new Bot.Result("Open Settings.", "It is there.");

        assertThat(createBot().chat("first", QUESTION, DEFAULTS)).isEqualTo(expected);
        assertThat(createBot().chat("second", PARAPHRASE, DEFAULTS)).isEqualTo(expected);
        assertThat(model.requests).hasSize(1);
        assertThat(server.getCounter(KEY, "tokens-saved")).isEqualTo(10);
    }

    @Test
    void everyInputOfModelIsInKey() {
        List<Consumer<Bot.Settings>> changes =
                List.of(
                        _ -> {},
                        changed -> changed.modelName = "large",
                        changed -> changed.baseUrl += "/other",
                        changed -> changed.headers = Map.of("X-Tenant", "acme"),
                        changed -> changed.temperature = 0.9,
                        changed -> changed.extraBody = Map.of("top_k", 3),
                        changed -> changed.providerUser = "alice",
                        changed -> changed.systemPrompt = "Be brief.",
                        changed -> changed.documents.put("guide", "Use Settings."),
                        changed -> changed.documents.put("guide", "Call support."),
                        changed -> changed.toolResult = "shipped");
        for (var change : changes) {
            settings = new Bot.Settings(model.getUrl());
            change.accept(settings);
            String expected = "Answer " + (model.requests.size() + 1);
            assertThat(askInTurn(DEFAULTS, QUESTION)).isEqualTo(expected);
            assertThat(askInTurn(DEFAULTS, PARAPHRASE)).isEqualTo(expected);
        }
        assertThat(server.scanField(KEY, "user")).containsOnlyOnce("alice");
    }

    @Test
    void conversationsShareOnlyEqualHistories() {
        assertThat(askInTurn(DEFAULTS, "Describe the card 4111-blue", QUESTION))
                .isEqualTo("Answer 2");
        assertThat(askInTurn(DEFAULTS, "Describe shipping", QUESTION)).isEqualTo("Answer 4");
        assertThat(askInTurn(DEFAULTS, QUESTION)).isEqualTo("Answer 5");

        // The first turn is a hit here, and must give the same next key as the model's message.
        assertThat(askInTurn(DEFAULTS, "Describe shipping", PARAPHRASE)).isEqualTo("Answer 4");
        assertThat(server.scanField(KEY, "scope")).asString().doesNotContain("4111-blue");
    }

    @Test
    void historyFallbackReadsFirstTurnsAndNeverWritesThem() {
        var options = DEFAULTS.historyFallback(true);
        askInTurn(options, QUESTION);

        assertThat(askInTurn(options, "Describe shipping", PARAPHRASE)).isEqualTo("Answer 1");
        assertThat(askInTurn(options, "Describe shipping", "Describe returns"))
                .isEqualTo("Answer 3");
        assertThat(askInTurn(options, "Describe returns")).isEqualTo("Answer 4");
    }

    @Test
    void usersShareOnlyGeneralFirstTurns() {
        var sharing = DEFAULTS.fallback(Fallback.USER).generalIf(_ -> true);
        assertThat(askInTurn(DEFAULTS.user("alice").generalIf(_ -> true), QUESTION))
                .isEqualTo("Answer 1");
        assertThat(askInTurn(sharing.user("bob"), QUESTION, "Describe shipping"))
                .isEqualTo("Answer 3");

        assertThat(askInTurn(sharing.user("carol"), PARAPHRASE)).isEqualTo("Answer 2");
        assertThat(askInTurn(sharing.user("carol"), QUESTION, "Describe shipping"))
                .isEqualTo("Answer 4");
        assertThat(askInTurn(DEFAULTS.user("dave"), QUESTION)).isEqualTo("Answer 5");
        assertThat(askInTurn(sharing.user("carol").scope("tenant", "other"), QUESTION))
                .isEqualTo("Answer 6");
    }

    @Test
    void promptVersionReplacesSystemPromptAndDocuments() {
        var options = DEFAULTS.promptVersion("1").documentTags(true).documentGroup(true);
        for (String question : List.of(QUESTION, PARAPHRASE)) {
            settings.systemPrompt = "Request " + UUID.randomUUID();
            settings.documents.put("guide", "Revision " + UUID.randomUUID());
            assertThat(askInTurn(options, question)).isEqualTo("Answer 1");
        }
        assertThat(server.scanField(KEY, "question")).containsExactly(QUESTION);
        assertThat(server.scanField(KEY, "group")).containsExactly("guide");
        assertThat(askInTurn(options.promptVersion("2"), QUESTION)).isEqualTo("Answer 2");
        assertThat(cache.invalidate(Selector.create().tags("guide"))).isEqualTo(2);
    }

    @Test
    void faqAnswersOnlyRequestsThatOptInOrHaveNoOtherInput() {
        cache.putPinned(QUESTION, DEFAULTS, Reply.of("From the FAQ"));
        cache.put("Describe shipping", DEFAULTS, Reply.of("Not pinned"));
        assertThat(askInTurn(DEFAULTS, PARAPHRASE)).isEqualTo("From the FAQ");
        assertThat(askInTurn(DEFAULTS, "Describe shipping")).startsWith("Answer");
        assertThat(askInTurn(DEFAULTS.user("alice"), QUESTION)).startsWith("Answer");

        settings.systemPrompt = "Be brief.";
        for (Fallback fallback : List.of(Fallback.USER, Fallback.FAQ)) {
            assertThat(askInTurn(DEFAULTS.user("bob").fallback(fallback), QUESTION))
                    .isEqualTo("From the FAQ");
        }
        assertThat(askInTurn(DEFAULTS.fallback(Fallback.FAQ), "Describe returns", QUESTION))
                .startsWith("Answer");
        assertThat(askInTurn(DEFAULTS, QUESTION)).startsWith("Answer");
    }

    @Test
    void structuredOutputHasItsOwnEntries() {
        var options = DEFAULTS.promptVersion("1").fallback(Fallback.FAQ);
        askInTurn(options, QUESTION);
        cache.putPinned(QUESTION, DEFAULTS, Reply.of("From the FAQ"));
        model.script = _ -> Completion.of("{\"name\": \"Paris\"}");

        assertThat(List.of(QUESTION, PARAPHRASE))
                .extracting(question -> createBot().findCity(question, options).name())
                .containsOnly("Paris");
        assertThat(model.requests).hasSize(2);
    }

    @Test
    void toolRunsEachTimeAndItsResultIsInKey() {
        model.script =
                request -> {
                    var message = ModelServer.getLastMessage(request);
                    return message.get("role").asString().equals("tool")
                            ? Completion.of("Status: " + message.get("content").asString())
                            : Completion.callTool("getOrderStatus");
                };
        var options = DEFAULTS.promptVersion("1").historyFallback(true).fallback(Fallback.USER);
        for (String status : List.of("shipped", "delayed", "shipped")) {
            settings.toolResult = status;
            assertThat(askInTurn(options, "Describe shipping")).contains(status);
        }
        assertThat(model.requests).hasSize(5);
        assertThat(server.scanField(KEY, "answer"))
                .hasSize(2)
                .allMatch(answer -> answer.toString().startsWith("Status"));
    }

    @Test
    void incompleteAnswersAndErrorsAreNotStored() {
        for (String finishReason :
                isStreaming
                        ? Arrays.asList("length", "content_filter", null)
                        : List.of("length", "content_filter")) {
            model.script = _ -> new Completion("Open Set", Map.of(), finishReason);
            assertThat(askInTurn(DEFAULTS, QUESTION)).isEqualTo("Open Set");
        }
        model.script = _ -> new Completion("overloaded", Map.of(), "error");
        assertThatThrownBy(() -> askInTurn(DEFAULTS, QUESTION))
                .hasStackTraceContaining("overloaded");
        assertNothingStored();
    }

    @Test
    void searchAndSeveralChoicesBypassCache() {
        for (Map<String, Object> extraBody :
                List.<Map<String, Object>>of(
                        Map.of("web_search_options", Map.of()), Map.of("n", 3))) {
            settings.extraBody = extraBody;
            askInTurn(DEFAULTS, QUESTION);
        }
        assertThat(model.requests).hasSize(2);
        assertNothingStored();
    }

    @Test
    void abandonedStreamReleasesLease() {
        model.gate = new CompletableFuture<>();

        createBot().abandonStream(QUESTION);

        assertNothingStored();
    }

    @Test
    void refreshSendsStoredQuestionInSamePrompt() {
        server.execute("SEMCACHE.CONFIG", KEY, "refresh-ahead", 0.99, "ttl", 100);
        settings.documents.put("guide", "Use Settings.");
        askInTurn(DEFAULTS, QUESTION);

        waitUntil(() -> !askInTurn(DEFAULTS, PARAPHRASE).equals("Answer 1"));

        assertThat(model.requests.get(1)).isEqualTo(model.requests.getFirst());
    }
}
