package semcache.acceptance;

import static org.assertj.core.api.Assertions.assertThat;

import static semcache.testkit.Polling.waitUntil;

import dev.langchain4j.data.message.UserMessage;
import dev.langchain4j.model.chat.request.ChatRequest;
import dev.langchain4j.model.chat.response.ChatModelStreamingEvent;
import dev.langchain4j.model.chat.response.ChatResponse;
import dev.langchain4j.model.chat.response.PartialResponse;
import dev.langchain4j.model.openai.OpenAiChatModel;

import org.junit.jupiter.api.Test;

import reactor.adapter.JdkFlowAdapter;
import reactor.core.publisher.Flux;

import semcache.ChatExchange;
import semcache.langchain4j.CachingChatModel;
import semcache.langchain4j.CachingStreamingChatModel;
import semcache.testkit.WordEmbedder;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;

/** What is particular to LangChain4j. {@link AdapterRulesTest} has the shared rules. */
class LangChain4jTest extends AdapterFixture {
    private Flux<ChatModelStreamingEvent> streamEvents(String question) {
        var streaming =
                new CachingStreamingChatModel(LangChain4jBot.createStreamingModel(settings), cache);
        return JdkFlowAdapter.flowPublisherToFlux(
                streaming.chat(ChatRequest.builder().messages(UserMessage.from(question)).build()));
    }

    @Test
    void asyncChatIsCached() {
        var chat = new CachingChatModel(LangChain4jBot.createModel(settings), cache);

        assertThat(chat.chatAsync(QUESTION).join()).isEqualTo("Answer 1");
        ChatResponse hit = chat.chatAsync(UserMessage.from(PARAPHRASE)).join();

        assertThat(hit.aiMessage().text()).isEqualTo("Answer 1");
        assertThat(hit.aiMessage().attributes()).containsEntry(ChatExchange.LAYER_KEY, "semantic");
        assertThat(hit.tokenUsage().totalTokenCount()).isZero();
    }

    @Test
    void publisherIsCached() {
        for (String question : List.of(QUESTION, PARAPHRASE)) {
            var chunks =
                    streamEvents(question).ofType(PartialResponse.class).map(PartialResponse::text);
            assertThat(chunks.reduce(String::concat).block()).isEqualTo("Answer 1");
        }
        assertThat(model.requests).hasSize(1);
    }

    @Test
    void cancelledFutureAndPublisherReleaseLease() {
        model.gate = new CompletableFuture<>();
        var response =
                new CachingChatModel(LangChain4jBot.createModel(settings), cache)
                        .chatAsync(UserMessage.from(QUESTION));
        waitUntil(() -> model.requests.size() == 1);
        response.cancel(true);
        assertNothingStored();

        streamEvents(QUESTION).ofType(PartialResponse.class).blockFirst();
        assertNothingStored();
    }

    @Test
    void threadLocalHeaderIsInKeyAndPreventsStoringFromOtherThread() {
        var tenant = ThreadLocal.withInitial(() -> "none");
        var builder =
                OpenAiChatModel.builder()
                        .baseUrl(model.getUrl())
                        .modelName("small")
                        .customHeaders(() -> Map.of("X-Tenant", tenant.get()));
        var vector = new CompletableFuture<float[]>();
        var delayedCache = client.newCache(KEY).embedder(_ -> vector.join()).build();
        var chat = new CachingChatModel(builder.build(), delayedCache);
        tenant.set("a");
        // The lookup ends after chatAsync returns, so another thread calls the model.
        var response = chat.chatAsync(QUESTION);
        vector.complete(WordEmbedder.embedText(QUESTION));
        response.join();
        assertNothingStored();

        List<String> answers = new ArrayList<>();
        for (String name : List.of("a", "b", "a")) {
            tenant.set(name);
            answers.add(chat.chat(QUESTION));
        }
        assertThat(answers).containsExactly("Answer 2", "Answer 3", "Answer 2");
    }

    @Test
    void unnamedModelIsCachedOnlyWithModelPair() {
        var unnamed = OpenAiChatModel.builder().baseUrl(model.getUrl()).build();
        new CachingChatModel(unnamed, cache).chat(QUESTION);
        assertNothingStored();

        new CachingChatModel(unnamed, cache, () -> DEFAULTS.scope("model", "local")).chat(QUESTION);
        assertThat(server.getCounter(KEY, "entries")).isOne();
    }
}
