package semcache.acceptance;

import dev.langchain4j.agent.tool.ToolSpecification;
import dev.langchain4j.data.message.AiMessage;
import dev.langchain4j.data.segment.TextSegment;
import dev.langchain4j.memory.chat.MessageWindowChatMemory;
import dev.langchain4j.model.chat.response.ChatResponse;
import dev.langchain4j.model.openai.OpenAiChatModel;
import dev.langchain4j.model.openai.OpenAiChatRequestParameters;
import dev.langchain4j.model.openai.OpenAiStreamingChatModel;
import dev.langchain4j.rag.DefaultRetrievalAugmentor;
import dev.langchain4j.rag.content.Content;
import dev.langchain4j.rag.content.ContentMetadata;
import dev.langchain4j.service.AiServices;
import dev.langchain4j.service.MemoryId;
import dev.langchain4j.service.TokenStream;
import dev.langchain4j.service.UserMessage;
import dev.langchain4j.service.tool.ToolExecutor;

import semcache.CacheOptions;
import semcache.SemCache;
import semcache.langchain4j.CacheContentInjector;
import semcache.langchain4j.CachingChatModel;
import semcache.langchain4j.CachingStreamingChatModel;
import semcache.langchain4j.ChatRequests;

import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;

final class LangChain4jBot implements Bot {
    interface Assistant {
        dev.langchain4j.service.Result<String> chat(
                @MemoryId String conversationId, @UserMessage String question);

        TokenStream stream(@MemoryId String conversationId, @UserMessage String question);

        City findCity(@MemoryId String conversationId, @UserMessage String question);
    }

    private final Assistant assistant;
    private final boolean isStreaming;
    private volatile CacheOptions requestOptions = CacheOptions.create();

    LangChain4jBot(SemCache cache, Settings settings, boolean isStreaming) {
        this.isStreaming = isStreaming;
        var builder =
                AiServices.builder(Assistant.class)
                        .chatModel(new CachingChatModel(createModel(settings), cache))
                        .streamingChatModel(
                                new CachingStreamingChatModel(
                                        createStreamingModel(settings), cache))
                        .chatMemoryProvider(_ -> MessageWindowChatMemory.withMaxMessages(20))
                        .chatRequestTransformer(
                                request -> ChatRequests.withOptions(request, requestOptions));
        if (settings.systemPrompt != null) {
            builder.systemMessage(settings.systemPrompt);
        }
        if (!settings.documents.isEmpty()) {
            var contents =
                    settings.documents.entrySet().stream()
                            .map(LangChain4jBot::createContent)
                            .toList();
            builder.retrievalAugmentor(
                    DefaultRetrievalAugmentor.builder()
                            .contentRetriever(_ -> contents)
                            .contentInjector(new CacheContentInjector())
                            .build());
        }
        String toolResult = settings.toolResult;
        if (toolResult != null) {
            ToolExecutor tool = (_, _) -> toolResult;
            builder.tools(Map.of(ToolSpecification.builder().name("getOrderStatus").build(), tool));
        }
        assistant = builder.build();
    }

    private static Content createContent(Map.Entry<String, String> document) {
        return Content.from(
                TextSegment.from(document.getValue()),
                Map.of(ContentMetadata.EMBEDDING_ID, document.getKey()));
    }

    static OpenAiChatModel createModel(Settings settings) {
        return OpenAiChatModel.builder()
                .baseUrl(settings.baseUrl)
                .maxRetries(0)
                .customHeaders(settings.headers)
                .returnThinking(true)
                .defaultRequestParameters(createParameters(settings))
                .build();
    }

    static OpenAiStreamingChatModel createStreamingModel(Settings settings) {
        return OpenAiStreamingChatModel.builder()
                .baseUrl(settings.baseUrl)
                .customHeaders(settings.headers)
                .returnThinking(true)
                .defaultRequestParameters(createParameters(settings))
                .build();
    }

    private static OpenAiChatRequestParameters createParameters(Settings settings) {
        return OpenAiChatRequestParameters.builder()
                .modelName(settings.modelName)
                .temperature(settings.temperature)
                .user(settings.providerUser)
                .customParameters(settings.extraBody)
                .build();
    }

    @Override
    public Bot.Result chat(String conversationId, String question, CacheOptions options) {
        requestOptions = options;
        if (!isStreaming) {
            AiMessage message =
                    assistant.chat(conversationId, question).finalResponse().aiMessage();
            return new Bot.Result(message.text(), message.thinking());
        }
        var text = new StringBuffer();
        var response = new CompletableFuture<ChatResponse>();
        assistant.stream(conversationId, question)
                .onPartialResponse(text::append)
                .onCompleteResponse(response::complete)
                .onError(response::completeExceptionally)
                .start();
        String reasoning = response.join().aiMessage().thinking();
        return new Bot.Result(text.toString(), reasoning);
    }

    @Override
    public City findCity(String question, CacheOptions options) {
        requestOptions = options;
        return assistant.findCity(UUID.randomUUID().toString(), question);
    }

    @Override
    public void abandonStream(String question) {
        var cancelled = new CompletableFuture<Void>();
        assistant.stream("abandoned", question)
                .onPartialResponseWithContext((_, context) -> {
                    context.streamingHandle().cancel();
                    cancelled.complete(null);
                })
                .onError(cancelled::completeExceptionally)
                .start();
        cancelled.join();
    }
}
