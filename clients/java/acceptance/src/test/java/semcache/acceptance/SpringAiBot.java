package semcache.acceptance;

import org.springframework.ai.chat.client.ChatClient;
import org.springframework.ai.chat.client.advisor.MessageChatMemoryAdvisor;
import org.springframework.ai.chat.memory.ChatMemory;
import org.springframework.ai.chat.memory.MessageWindowChatMemory;
import org.springframework.ai.chat.messages.part.ReasoningPart;
import org.springframework.ai.chat.model.ChatResponse;
import org.springframework.ai.chat.model.MessageAggregator;
import org.springframework.ai.document.Document;
import org.springframework.ai.openai.OpenAiChatModel;
import org.springframework.ai.openai.OpenAiChatOptions;
import org.springframework.ai.rag.advisor.RetrievalAugmentationAdvisor;
import org.springframework.ai.tool.function.FunctionToolCallback;

import semcache.CacheOptions;
import semcache.SemCache;
import semcache.springai.SemCacheAdvisor;

import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicReference;

// Spring AI 2.1 deprecates chat memory, which applications still use.
@SuppressWarnings("removal")
final class SpringAiBot implements Bot {
    private final ChatClient client;
    private final boolean isStreaming;

    SpringAiBot(SemCache cache, Settings settings, boolean isStreaming) {
        this.isStreaming = isStreaming;
        var memory = MessageChatMemoryAdvisor.builder(MessageWindowChatMemory.builder().build());
        var builder =
                ChatClient.builder(createModel(settings))
                        .defaultAdvisors(memory.build(), new SemCacheAdvisor(cache));
        if (settings.systemPrompt != null) {
            builder.defaultSystem(settings.systemPrompt);
        }
        if (!settings.documents.isEmpty()) {
            var documents =
                    settings.documents.entrySet().stream()
                            .map(entry -> new Document(entry.getKey(), entry.getValue(), Map.of()))
                            .toList();
            builder.defaultAdvisors(
                    RetrievalAugmentationAdvisor.builder()
                            .documentRetriever(_ -> documents)
                            .taskExecutor(Runnable::run)
                            .build());
        }
        String toolResult = settings.toolResult;
        if (toolResult != null) {
            builder.defaultTools(
                    FunctionToolCallback.builder("getOrderStatus", () -> toolResult)
                            .description("Returns the order's status")
                            .build());
        }
        client = builder.build();
    }

    static OpenAiChatModel createModel(Settings settings) {
        var options =
                OpenAiChatOptions.builder()
                        .baseUrl(settings.baseUrl)
                        .apiKey("unused")
                        .maxRetries(0)
                        .customHeaders(settings.headers)
                        .model(settings.modelName)
                        .temperature(settings.temperature)
                        .user(settings.providerUser)
                        .extraBody(settings.extraBody);
        return OpenAiChatModel.builder().options(options.build()).build();
    }

    private ChatClient.ChatClientRequestSpec createRequest(
            String conversationId, String question, CacheOptions options) {
        return client.prompt(question)
                .advisors(SemCacheAdvisor.withOptions(options))
                .advisors(advisors -> advisors.param(ChatMemory.CONVERSATION_ID, conversationId));
    }

    @Override
    public Result chat(String conversationId, String question, CacheOptions options) {
        var request = createRequest(conversationId, question, options);
        var response = new AtomicReference<ChatResponse>();
        if (isStreaming) {
            new MessageAggregator()
                    .aggregate(request.stream().chatResponse(), response::set)
                    .blockLast();
        } else {
            response.set(request.call().chatResponse());
        }
        var message = response.get().getResult().getOutput();
        return new Result(
                message.getText(),
                message.getReasoning().stream().map(ReasoningPart::text).findFirst().orElse(null));
    }

    @Override
    public City findCity(String question, CacheOptions options) {
        return createRequest(UUID.randomUUID().toString(), question, options)
                .call()
                .entity(City.class);
    }

    @Override
    public void abandonStream(String question) {
        var firstChunk = new CompletableFuture<String>();
        // The OpenAI SDK blocks a cancellation until its next chunk, so this does not wait for it.
        createRequest("abandoned", question, CacheOptions.create()).stream()
                .content()
                .doOnNext(firstChunk::complete)
                .take(1, false)
                .subscribe();
        firstChunk.join();
    }
}
