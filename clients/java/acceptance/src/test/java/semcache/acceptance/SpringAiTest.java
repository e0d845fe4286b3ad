package semcache.acceptance;

import static org.assertj.core.api.Assertions.assertThat;

import static semcache.springai.SemCacheAdvisor.withOptions;

import static java.nio.charset.StandardCharsets.UTF_8;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.ai.chat.client.ChatClient;
import org.springframework.ai.chat.client.ChatClientRequest;
import org.springframework.ai.chat.client.ChatClientResponse;
import org.springframework.ai.chat.client.advisor.api.AdvisorChain;
import org.springframework.ai.chat.client.advisor.api.BaseAdvisor;
import org.springframework.ai.chat.client.advisor.vectorstore.QuestionAnswerAdvisor;
import org.springframework.ai.chat.client.advisor.vectorstore.VectorStoreChatMemoryAdvisor;
import org.springframework.ai.document.Document;
import org.springframework.ai.openai.OpenAiEmbeddingModel;
import org.springframework.ai.openai.OpenAiEmbeddingOptions;
import org.springframework.ai.vectorstore.SimpleVectorStore;
import org.springframework.ai.vectorstore.VectorStore;
import org.springframework.core.io.ByteArrayResource;
import org.springframework.util.MimeTypeUtils;

import semcache.ChatExchange;
import semcache.springai.SemCacheAdvisor;
import semcache.testkit.ModelServer;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** What is particular to Spring AI. {@link AdapterRulesTest} has the shared rules. */
class SpringAiTest extends AdapterFixture {
    private ChatClient.Builder createBuilder() {
        return ChatClient.builder(SpringAiBot.createModel(settings))
                .defaultAdvisors(new SemCacheAdvisor(cache));
    }

    private VectorStore createVectorStore() {
        var options =
                OpenAiEmbeddingOptions.builder()
                        .baseUrl(model.getUrl())
                        .apiKey("unused")
                        .model("words")
                        .build();
        return SimpleVectorStore.builder(OpenAiEmbeddingModel.builder().options(options).build())
                .build();
    }

    @Test
    @SuppressWarnings({"removal", "deprecation"})
    void promptVersionKeepsMemoryThatIsInSystemPrompt() {
        var memory = VectorStoreChatMemoryAdvisor.builder(createVectorStore()).build();
        ChatClient chat =
                createBuilder()
                        .defaultAdvisors(memory)
                        .defaultAdvisors(withOptions(DEFAULTS.promptVersion("1")))
                        .build();

        askInConversation(chat, "first", "Describe the gold password plan");
        assertThat(askInConversation(chat, "first", QUESTION)).isEqualTo("Answer 2");
        assertThat(model.requests.getLast().toString()).contains("gold");

        assertThat(askInConversation(chat, "second", QUESTION)).isEqualTo("Answer 3");
        assertThat(askInConversation(chat, "third", QUESTION)).isEqualTo("Answer 3");
    }

    private static String askInConversation(ChatClient chat, String id, String question) {
        return chat.prompt(question)
                .system("Session " + id)
                .advisors(advisors -> advisors.param("chat_memory_conversation_id", id))
                .call()
                .content();
    }

    @Test
    void promptVersionKeepsRetrievalFilter() {
        VectorStore store = createVectorStore();
        for (String tenant : List.of("a", "b")) {
            store.add(
                    List.of(
                            new Document(
                                    "guide-" + tenant,
                                    "Reset a password",
                                    Map.of("tenant", tenant))));
        }
        ChatClient chat =
                createBuilder()
                        .defaultAdvisors(QuestionAnswerAdvisor.builder(store).build())
                        .defaultAdvisors(
                                withOptions(DEFAULTS.promptVersion("1").documentTags(true)))
                        .build();

        List<String> answers = new ArrayList<>();
        for (String filter : List.of("tenant == 'a'", "tenant == 'b'", "tenant == 'a'")) {
            var request = chat.prompt(QUESTION);
            request.advisors(spec -> spec.param(QuestionAnswerAdvisor.FILTER_EXPRESSION, filter));
            answers.add(request.call().content());
        }

        assertThat(answers).containsExactly("Answer 1", "Answer 2", "Answer 1");
        assertThat(server.scanField(KEY, "tags"))
                .containsExactlyInAnyOrder(List.of("guide-a"), List.of("guide-b"));
    }

    @Test
    void requestOptionsMergeWithDefaultsAndStreamsShareWithCalls() {
        ChatClient chat =
                createBuilder()
                        .defaultAdvisors(withOptions(DEFAULTS.scope("tenant", "acme")))
                        .build();

        var first =
                chat.prompt(QUESTION)
                        .advisors(withOptions(DEFAULTS.tags("faq")))
                        .call()
                        .chatClientResponse();
        var second = chat.prompt(QUESTION).stream().chatClientResponse().blockLast();

        assertThat(first.context()).containsEntry(ChatExchange.LAYER_KEY, "model");
        assertThat(second.context()).containsEntry(ChatExchange.LAYER_KEY, "exact");
        assertThat(server.scanField(KEY, "scope")).singleElement().asString().contains("acme");
    }

    @Test
    void imageIsInKey() {
        ChatClient chat = createBuilder().build();

        List<String> answers = new ArrayList<>();
        for (String content : List.of("one", "two", "one")) {
            var image = new ByteArrayResource(content.getBytes(UTF_8));
            var request = chat.prompt();
            request.user(
                    user -> user.text("Describe shipping").media(MimeTypeUtils.IMAGE_PNG, image));
            answers.add(request.call().content());
        }

        assertThat(answers).containsExactly("Answer 1", "Answer 2", "Answer 1");
    }

    @Test
    void streamCancelledAtFinishReasonIsStored() {
        createBuilder().build().prompt(QUESTION).stream()
                .chatResponse()
                .takeUntil(chunk -> chunk.hasFinishReasons(Set.of("stop")))
                .blockLast();

        waitForLeasesToEnd();
        assertThat(server.scanField(KEY, "answer")).containsExactly("Answer 1");
    }

    @Test
    void refusalAndCitationsAreNotStored() {
        var source =
                Map.of(
                        "url",
                        "https://example.com",
                        "title",
                        "Guide",
                        "start_index",
                        0,
                        "end_index",
                        1);
        var citation = Map.of("type", "url_citation", "url_citation", source);
        ChatClient chat = createBuilder().build();

        model.script =
                _ -> new ModelServer.Completion("Some text", Map.of("refusal", "No."), "stop");
        chat.prompt(QUESTION).call().chatResponse();
        chat.prompt(QUESTION).stream().chatResponse().blockLast();
        Map<String, Object> fields = Map.of("annotations", List.of(citation));
        model.script = _ -> new ModelServer.Completion("Some text", fields, "stop");
        chat.prompt(QUESTION).call().chatResponse();

        assertThat(model.requests).hasSize(3);
        assertNothingStored();
    }

    /** Adds the context value "plan" to the prompt. */
    private record PlanAdvisor(int getOrder) implements BaseAdvisor {
        @Override
        public ChatClientRequest before(ChatClientRequest request, AdvisorChain chain) {
            String text = "Plan: " + request.context().get("plan");
            return request.mutate().prompt(request.prompt().augmentSystemMessage(text)).build();
        }

        @Override
        public ChatClientResponse after(ChatClientResponse response, AdvisorChain chain) {
            return response;
        }
    }

    @ParameterizedTest
    @ValueSource(ints = {Integer.MIN_VALUE, 0, Integer.MAX_VALUE - 1})
    void advisorOfAnyOrderCannotAddInputOutsideKey(int order) {
        ChatClient chat = createBuilder().defaultAdvisors(new PlanAdvisor(order)).build();

        for (String plan : List.of("gold", "basic")) {
            chat.prompt(QUESTION).advisors(spec -> spec.param("plan", plan)).call().content();
            assertThat(model.requests.getLast().toString()).contains(plan);
        }
    }
}
