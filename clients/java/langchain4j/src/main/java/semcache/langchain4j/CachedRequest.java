package semcache.langchain4j;

import dev.langchain4j.data.message.AiMessage;
import dev.langchain4j.data.message.ChatMessage;
import dev.langchain4j.data.message.ChatMessageDeserializer;
import dev.langchain4j.data.message.ChatMessageSerializer;
import dev.langchain4j.data.message.Content;
import dev.langchain4j.data.message.ContentType;
import dev.langchain4j.data.message.SystemMessage;
import dev.langchain4j.data.message.TextContent;
import dev.langchain4j.data.message.ToolExecutionResultMessage;
import dev.langchain4j.data.message.UserMessage;
import dev.langchain4j.model.chat.request.ChatRequest;
import dev.langchain4j.model.chat.request.ChatRequestParameters;
import dev.langchain4j.model.chat.response.ChatResponse;
import dev.langchain4j.model.output.FinishReason;
import dev.langchain4j.model.output.TokenUsage;

import semcache.Answer;
import semcache.CacheOptions;
import semcache.ChatExchange;
import semcache.ChatPrompt;
import semcache.Miss;
import semcache.Reply;
import semcache.SemCache;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Converts one LangChain4j request and its response, for both decorators. */
final class CachedRequest {
    /** Starts the output format that AiServices appends to the user's text. */
    private static final Pattern FORMAT_START =
            Pattern.compile("\nYou must (answer strictly|put every item)");

    /** The request for the wrapped model. */
    final ChatRequest request;

    final ChatExchange exchange;

    private final ChatRequestParameters parameters;

    CachedRequest(
            SemCache cache,
            CacheOptions defaults,
            ChatRequest original,
            Object model,
            ChatRequestParameters modelDefaults) {
        request = ChatRequests.removeOptions(original);
        parameters = modelDefaults.overrideWith(original.parameters());
        exchange =
                ChatExchange.create(
                        cache,
                        defaults.overrideWith(ChatRequests.getOptions(original)),
                        () -> describePrompt(model));
    }

    private ChatPrompt describePrompt(Object model) {
        List<ChatMessage> messages = request.messages();
        int userIndex = ChatRequests.findUserIndex(request);
        if (userIndex < 0) {
            throw new IllegalArgumentException("the request has no user message");
        }
        var userMessage = (UserMessage) messages.get(userIndex);
        // A later system message can summarize the conversation, so it is part of the history.
        List<String> systemTexts =
                messages.getFirst() instanceof SystemMessage system
                        ? List.of(system.text())
                        : List.of();
        List<Object> inputs = new ArrayList<>(userMessage.contents());
        int textIndex = findTextIndex(userMessage);
        String text = textIndex < 0 ? "" : ((TextContent) inputs.remove(textIndex)).text();
        int formatIndex = findFormatIndex(text);
        if (formatIndex < text.length()) {
            inputs.add(text.substring(formatIndex));
        }
        boolean acceptsPlainText = inputs.isEmpty();
        Optional.ofNullable(userMessage.name())
                .ifPresent(name -> inputs.add(List.of("name", name)));
        parameters.toolSpecifications().forEach(tool -> inputs.add(List.of("tool", tool.name())));

        Map<String, Object> attributes = userMessage.attributes();
        List<String> documentIds =
                attributes.get(CacheContentInjector.DOCUMENT_IDS_KEY) instanceof List<?> ids
                        ? ids.stream().map(Object::toString).toList()
                        : List.of();
        return new ChatPrompt(
                "langchain4j",
                model,
                parameters.modelName(),
                parameters,
                systemTexts,
                text.substring(0, formatIndex),
                (String) attributes.get(CacheContentInjector.QUESTION_KEY),
                describeMessages(messages.subList(systemTexts.size(), userIndex)),
                describeMessages(messages.subList(userIndex + 1, messages.size())),
                inputs,
                acceptsPlainText,
                documentIds);
    }

    private static int findTextIndex(UserMessage message) {
        return message.contents().stream()
                .map(Content::type)
                .toList()
                .lastIndexOf(ContentType.TEXT);
    }

    private static int findFormatIndex(String text) {
        Matcher matcher = FORMAT_START.matcher(text);
        return matcher.find() ? matcher.start() : text.length();
    }

    /** Omits ids, attributes and reasoning, so that a replayed hit gives the same next key. */
    private static List<?> describeMessages(List<ChatMessage> messages) {
        return messages.stream()
                .map(message ->
                        List.of(
                                message.type(),
                                switch (message) {
                                    case UserMessage user ->
                                            Arrays.asList(user.name(), user.contents());
                                    case AiMessage answer ->
                                            Arrays.asList(
                                                    answer.text(),
                                                    answer.toolExecutionRequests().stream()
                                                            .map(call ->
                                                                    Arrays.asList(
                                                                            call.name(),
                                                                            call.arguments()))
                                                            .toList());
                                    case ToolExecutionResultMessage result ->
                                            Arrays.asList(
                                                    result.toolName(),
                                                    result.isError(),
                                                    result.contents());
                                    default -> message;
                                }))
                .toList();
    }

    /**
     * Returns the request with {@code text} as the user's text, followed by the same output format.
     */
    ChatRequest replaceUserText(String text) {
        return ChatRequests.replaceUserMessage(
                request,
                message -> {
                    List<Content> contents = new ArrayList<>(message.contents());
                    int index = findTextIndex(message);
                    String oldText = ((TextContent) contents.get(index)).text();
                    contents.set(
                            index,
                            TextContent.from(text + oldText.substring(findFormatIndex(oldText))));
                    return message.toBuilder().contents(contents).build();
                });
    }

    /** The reply is storable only if it is a complete answer that a hit can reproduce. */
    Reply convertResponse(ChatResponse response) {
        AiMessage message = response.aiMessage();
        // An attribute of another type, such as an image, would not survive JSON.
        if (response.finishReason() != FinishReason.STOP
                || message.hasToolExecutionRequests()
                || !message.attributes().values().stream().allMatch(String.class::isInstance)) {
            return Reply.uncached("");
        }
        boolean isPlainText = message.thinking() == null && message.attributes().isEmpty();
        int cost =
                Optional.ofNullable(response.tokenUsage())
                        .map(TokenUsage::totalTokenCount)
                        .orElse(0);
        return exchange.createReply(
                message.text(),
                isPlainText ? null : ChatMessageSerializer.messageToJson(message),
                cost);
    }

    /** Stores {@code response} without blocking. The future always succeeds. */
    CompletableFuture<?> storeAsync(Miss miss, ChatResponse response) {
        return CompletableFuture.completedFuture(response)
                .thenApply(this::convertResponse)
                .thenCompose(miss::storeAsync)
                .whenComplete((_, _) -> miss.close())
                .exceptionally(error -> {
                    System.getLogger("semcache")
                            .log(System.Logger.Level.WARNING, "an answer was not stored", error);
                    return null;
                });
    }

    /** For a model call on another thread than the request's. */
    void closeIfEndpointChanged(Miss miss) {
        if (!exchange.hasSameEndpoint()) {
            miss.close();
        }
    }

    ChatResponse buildHit(Answer hit) {
        AiMessage message =
                ChatExchange.extractJson(hit)
                        .map(json -> (AiMessage) ChatMessageDeserializer.messageFromJson(json))
                        .orElseGet(() -> AiMessage.from(hit.text()));
        var attributes = new HashMap<>(message.attributes());
        attributes.put(ChatExchange.LAYER_KEY, hit.layer().toString());
        return ChatResponse.builder()
                .aiMessage(message.toBuilder().attributes(attributes).build())
                .id("semcache-" + UUID.randomUUID())
                .modelName(parameters.modelName())
                .tokenUsage(new TokenUsage(0, 0))
                .finishReason(FinishReason.STOP)
                .build();
    }
}
