package semcache.springai;

import static java.util.Objects.requireNonNull;

import org.jspecify.annotations.Nullable;
import org.springframework.ai.chat.client.ChatClientRequest;
import org.springframework.ai.chat.client.ChatClientResponse;
import org.springframework.ai.chat.messages.AssistantMessage;
import org.springframework.ai.chat.messages.part.MessagePart;
import org.springframework.ai.chat.messages.part.ReasoningPart;
import org.springframework.ai.chat.messages.part.TextPart;
import org.springframework.ai.chat.metadata.ChatGenerationMetadata;
import org.springframework.ai.chat.metadata.ChatResponseMetadata;
import org.springframework.ai.chat.metadata.DefaultUsage;
import org.springframework.ai.chat.metadata.FinishReasonCategory;
import org.springframework.ai.chat.model.ChatResponse;
import org.springframework.ai.chat.model.Generation;
import org.springframework.ai.chat.model.MessageAggregator;
import org.springframework.ai.chat.prompt.ChatOptions;

import reactor.core.publisher.Flux;

import semcache.Answer;
import semcache.ChatExchange;
import semcache.Reply;

import tools.jackson.databind.json.JsonMapper;

import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.Collectors;

/** Converts a model's response to a reply, and a hit to a response. */
final class ResponseCodec {
    private static final Reply UNCACHED = Reply.uncached("");

    /** These describe one model call, not its answer. */
    private static final Set<String> CALL_METADATA_KEYS =
            Set.of("id", "role", "index", "candidateIndex", "finishReason", "messageType");

    /** The stored form of a message that is more than one text. */
    record StoredMessage(List<MessagePart> parts, Map<String, Object> metadata) {}

    private ResponseCodec() {}

    /** The reply is storable only if it is one complete answer that a hit can reproduce. */
    static Reply convertResponse(ChatExchange exchange, @Nullable ChatResponse response) {
        return response != null && isStorable(List.of(response))
                ? encodeResponse(exchange, response)
                : UNCACHED;
    }

    /** As {@link #convertResponse}, for the chunks of a stream. */
    static Reply convertChunks(ChatExchange exchange, List<ChatResponse> chunks) {
        if (!isStorable(chunks)) {
            return UNCACHED;
        }
        var whole = new AtomicReference<ChatResponse>();
        new MessageAggregator().aggregate(Flux.fromIterable(chunks), whole::set).subscribe();
        return encodeResponse(exchange, whole.get());
    }

    private static boolean isStorable(List<ChatResponse> chunks) {
        List<Generation> generations =
                chunks.stream().flatMap(chunk -> chunk.getResults().stream()).toList();
        // A connection that closes early can end a stream with no error and no finish reason.
        Set<FinishReasonCategory> finishReasons =
                generations.stream()
                        .map(generation -> generation.getMetadata().getFinishReasonCategory())
                        .filter(category -> category != FinishReasonCategory.UNSPECIFIED)
                        .collect(Collectors.toSet());
        return finishReasons.equals(Set.of(FinishReasonCategory.COMPLETED))
                && chunks.stream()
                        .allMatch(chunk ->
                                chunk.getResults().size() <= 1
                                        && isEmpty(chunk.getMetadata().get("citations")))
                && generations.stream()
                        .map(Generation::getOutput)
                        .allMatch(ResponseCodec::isStorableMessage);
    }

    private static boolean isStorableMessage(AssistantMessage message) {
        return message.getParts().stream()
                        .allMatch(part -> part instanceof TextPart || part instanceof ReasoningPart)
                && isEmpty(message.getMetadata().get("refusal"))
                && selectMetadata(message).values().stream()
                        .allMatch(value ->
                                value instanceof String
                                        || value instanceof Boolean
                                        || value instanceof Integer);
    }

    private static Map<String, Object> selectMetadata(AssistantMessage message) {
        var selected = new HashMap<>(message.getMetadata());
        selected.entrySet()
                .removeIf(entry ->
                        CALL_METADATA_KEYS.contains(entry.getKey()) || isEmpty(entry.getValue()));
        return selected;
    }

    private static boolean isEmpty(@Nullable Object value) {
        return value instanceof Collection<?> items
                ? items.stream().allMatch(ResponseCodec::isEmpty)
                : value == null || value.equals("") || value.equals(Map.of());
    }

    private static Reply encodeResponse(ChatExchange exchange, ChatResponse response) {
        AssistantMessage message = requireNonNull(response.getResult()).getOutput();
        var stored = new StoredMessage(message.getParts(), selectMetadata(message));
        boolean isPlainText =
                stored.metadata.isEmpty()
                        && stored.parts.stream()
                                .allMatch(part ->
                                        part instanceof TextPart text
                                                && text.equals(TextPart.of(text.text())));
        Integer cost = response.getMetadata().getUsage().getTotalTokens();
        return exchange.createReply(
                message.getText(),
                isPlainText ? null : JsonMapper.shared().writeValueAsString(stored),
                cost == null ? 0 : cost);
    }

    static ChatClientResponse buildHit(Answer hit, ChatClientRequest request) {
        AssistantMessage message =
                ChatExchange.extractJson(hit)
                        .map(ResponseCodec::decodeMessage)
                        .orElseGet(() -> new AssistantMessage(hit.text()));
        var generation =
                new Generation(
                        message, ChatGenerationMetadata.builder().finishReason("STOP").build());
        String modelName =
                Optional.ofNullable(request.prompt().getOptions())
                        .map(ChatOptions::getModel)
                        .orElse("");
        var metadata =
                ChatResponseMetadata.builder()
                        .id("semcache-" + UUID.randomUUID())
                        .model(modelName)
                        .usage(new DefaultUsage(0, 0))
                        .build();
        return ChatClientResponse.builder()
                .chatResponse(new ChatResponse(List.of(generation), metadata))
                .context(request.context())
                .context(ChatExchange.LAYER_KEY, hit.layer().toString())
                .build();
    }

    private static AssistantMessage decodeMessage(String json) {
        StoredMessage stored = JsonMapper.shared().readValue(json, StoredMessage.class);
        return AssistantMessage.builder().parts(stored.parts).properties(stored.metadata).build();
    }
}
