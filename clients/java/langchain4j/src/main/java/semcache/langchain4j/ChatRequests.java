package semcache.langchain4j;

import dev.langchain4j.data.message.ChatMessage;
import dev.langchain4j.data.message.ChatMessageType;
import dev.langchain4j.data.message.UserMessage;
import dev.langchain4j.model.chat.request.ChatRequest;

import semcache.CacheOptions;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.UnaryOperator;

/** Passes the options of one request through {@code AiServices} to a caching model. */
public final class ChatRequests {
    private static final String OPTIONS_KEY = "semcache.options";

    private ChatRequests() {}

    /**
     * Returns a copy of {@code request} that carries {@code options}. They do not enter the chat
     * memory.
     *
     * {@snippet :
     * AiServices.builder(Assistant.class).chatRequestTransformer(
     *     (request, memoryId) -> ChatRequests.withOptions(request, options.user(memoryId)));
     * }
     */
    public static ChatRequest withOptions(ChatRequest request, CacheOptions options) {
        CacheOptions merged = getOptions(request).overrideWith(options);
        return replaceUserMessage(
                request,
                message ->
                        withAttributes(message, attributes -> attributes.put(OPTIONS_KEY, merged)));
    }

    static CacheOptions getOptions(ChatRequest request) {
        int index = findUserIndex(request);
        return index >= 0
                        && ((UserMessage) request.messages().get(index))
                                        .attributes()
                                        .get(OPTIONS_KEY)
                                instanceof CacheOptions options
                ? options
                : CacheOptions.create();
    }

    /** A listener of the model may serialize the request, which the options would prevent. */
    static ChatRequest removeOptions(ChatRequest request) {
        return replaceUserMessage(
                request,
                message -> withAttributes(message, attributes -> attributes.remove(OPTIONS_KEY)));
    }

    /** Returns the index of the last user message, or -1. */
    static int findUserIndex(ChatRequest request) {
        return request.messages().stream()
                .map(ChatMessage::type)
                .toList()
                .lastIndexOf(ChatMessageType.USER);
    }

    static ChatRequest replaceUserMessage(ChatRequest request, UnaryOperator<UserMessage> change) {
        int index = findUserIndex(request);
        if (index < 0) {
            return request;
        }
        List<ChatMessage> messages = new ArrayList<>(request.messages());
        messages.set(index, change.apply((UserMessage) messages.get(index)));
        return ChatRequest.builder().messages(messages).parameters(request.parameters()).build();
    }

    static UserMessage withAttributes(UserMessage message, Consumer<Map<String, Object>> change) {
        var attributes = new HashMap<>(message.attributes());
        change.accept(attributes);
        return message.toBuilder().attributes(attributes).build();
    }
}
