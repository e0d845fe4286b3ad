package semcache.springai;

import static java.util.Objects.requireNonNull;

import org.springframework.ai.chat.client.ChatClientAttributes;
import org.springframework.ai.chat.client.ChatClientRequest;
import org.springframework.ai.chat.client.advisor.ChatModelCallAdvisor;
import org.springframework.ai.chat.client.advisor.ChatModelStreamAdvisor;
import org.springframework.ai.chat.client.advisor.api.Advisor;
import org.springframework.ai.chat.messages.AbstractMessage;
import org.springframework.ai.chat.messages.Message;
import org.springframework.ai.chat.messages.MessageType;
import org.springframework.ai.chat.messages.SystemMessage;
import org.springframework.ai.chat.messages.UserMessage;
import org.springframework.ai.chat.messages.part.MediaPart;
import org.springframework.ai.chat.messages.part.MessagePart;
import org.springframework.ai.chat.messages.part.ReasoningPart;
import org.springframework.ai.chat.messages.part.TextPart;
import org.springframework.ai.chat.messages.part.ToolCallPart;
import org.springframework.ai.chat.messages.part.ToolResultPart;
import org.springframework.ai.chat.prompt.ChatOptions;
import org.springframework.ai.chat.prompt.Prompt;
import org.springframework.ai.document.Document;
import org.springframework.ai.model.tool.ToolCallingChatOptions;
import org.springframework.beans.DirectFieldAccessor;

import semcache.ChatPrompt;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** Lists everything in a Spring AI request that the model will see. */
final class PromptDescriber {
    /** The model's advisor adds these to the prompt, after the lookup. */
    private static final List<String> FORMAT_KEYS =
            Stream.of(
                            ChatClientAttributes.OUTPUT_FORMAT,
                            ChatClientAttributes.STRUCTURED_OUTPUT_SCHEMA,
                            ChatClientAttributes.STRUCTURED_OUTPUT_NATIVE)
                    .map(ChatClientAttributes::getKey)
                    .toList();

    // The keys of QuestionAnswerAdvisor and RetrievalAugmentationAdvisor, which are optional.
    private static final List<String> DOCUMENT_KEYS =
            List.of("qa_retrieved_documents", "rag_document_context");
    private static final List<String> FILTER_KEYS =
            List.of("qa_filter_expression", "vector_store_filter_expression");

    private PromptDescriber() {}

    /**
     * {@code original} is the prompt before any advisor, and {@code laterAdvisors} follow the
     * lookup.
     */
    static ChatPrompt describePrompt(
            ChatClientRequest request, Prompt original, List<? extends Advisor> laterAdvisors) {
        List<Message> messages =
                request.prompt().getInstructions().stream()
                        .filter(message -> !(message instanceof SystemMessage))
                        .toList();
        int userIndex =
                messages.stream()
                        .map(Message::getMessageType)
                        .toList()
                        .lastIndexOf(MessageType.USER);
        if (userIndex < 0) {
            throw new IllegalArgumentException("the prompt has no user message");
        }
        var userMessage = (UserMessage) messages.get(userIndex);
        ChatOptions options =
                requireNonNull(request.prompt().getOptions(), "the prompt has no options");
        List<String> systemTexts = listSystemTexts(original);

        List<Object> inputs = new ArrayList<>(listSystemAdditions(request.prompt(), systemTexts));
        userMessage.getParts().stream()
                .filter(part -> !(part instanceof TextPart))
                .map(PromptDescriber::describePart)
                .forEach(inputs::add);
        addContextValues(request, FORMAT_KEYS, inputs);
        boolean acceptsPlainText = inputs.isEmpty();
        // A filter often selects a tenant's documents, so no prompt version replaces it.
        addContextValues(request, FILTER_KEYS, inputs);
        if (options instanceof ToolCallingChatOptions toolOptions
                && toolOptions.getToolCallbacks() != null) {
            toolOptions.getToolCallbacks().stream()
                    .map(tool -> tool.getToolDefinition())
                    .sorted(Comparator.comparing(tool -> tool.name()))
                    .forEach(tool ->
                            inputs.add(
                                    List.of(tool.name(), tool.description(), tool.inputSchema())));
        }
        return new ChatPrompt(
                "spring-ai",
                findModel(laterAdvisors),
                options.getModel(),
                options,
                systemTexts,
                Objects.requireNonNullElse(userMessage.getText(), ""),
                original.getUserMessage().getText(),
                describeMessages(messages.subList(0, userIndex)),
                describeMessages(messages.subList(userIndex + 1, messages.size())),
                inputs,
                acceptsPlainText,
                listDocumentIds(request));
    }

    private static Object findModel(List<? extends Advisor> laterAdvisors) {
        Advisor next = laterAdvisors.getFirst();
        if (!(next instanceof ChatModelCallAdvisor || next instanceof ChatModelStreamAdvisor)) {
            throw new IllegalArgumentException(
                    "the advisor '"
                            + next.getName()
                            + "' could change the prompt after the lookup: give it a lower order");
        }
        return requireNonNull(new DirectFieldAccessor(next).getPropertyValue("chatModel"));
    }

    private static List<String> listSystemTexts(Prompt prompt) {
        return prompt.getInstructions().stream()
                .filter(SystemMessage.class::isInstance)
                .map(Message::getText)
                .toList();
    }

    /**
     * A memory advisor can put a conversation in the system prompt, so no prompt version replaces
     * this.
     */
    private static List<List<String>> listSystemAdditions(
            Prompt prompt, List<String> originalTexts) {
        List<String> texts = listSystemTexts(prompt);
        if (texts.equals(originalTexts)) {
            return List.of();
        }
        String ownText = originalTexts.isEmpty() ? "" : originalTexts.getFirst();
        return Stream.concat(Stream.of(""), texts.stream())
                .map(text ->
                        ownText.isEmpty()
                                ? List.of(text)
                                : List.of(text.split(Pattern.quote(ownText), 2)))
                .toList();
    }

    private static void addContextValues(
            ChatClientRequest request, List<String> keys, List<Object> inputs) {
        for (String key : keys) {
            Optional.ofNullable(request.context().get(key))
                    .ifPresent(value -> inputs.add(List.of(key, value)));
        }
    }

    private static List<String> listDocumentIds(ChatClientRequest request) {
        return DOCUMENT_KEYS.stream()
                .<Object>flatMap(key ->
                        request.context().get(key) instanceof List<?> documents
                                ? documents.stream()
                                : Stream.empty())
                .map(document -> ((Document) document).getId())
                .toList();
    }

    /** Omits ids, metadata and reasoning, so that a replayed hit gives the same next key. */
    private static List<?> describeMessages(List<Message> messages) {
        return messages.stream()
                .map(message ->
                        List.of(
                                message.getMessageType(),
                                describeParts(((AbstractMessage) message).getParts())))
                .toList();
    }

    /** Joins the text parts, as a stream and a call can divide one text differently. */
    private static List<Object> describeParts(List<MessagePart> parts) {
        var text = new StringBuilder();
        List<Object> described = new ArrayList<>();
        for (MessagePart part : parts) {
            switch (part) {
                case TextPart textPart -> text.append(textPart.text());
                case ReasoningPart _ -> {}
                default -> described.add(describePart(part));
            }
        }
        described.add(text.toString());
        return described;
    }

    private static Object describePart(MessagePart part) {
        return switch (part) {
            case ToolCallPart call ->
                    Arrays.asList("call", call.toolCall().name(), call.toolCall().arguments());
            case ToolResultPart result ->
                    Arrays.asList(
                            "result",
                            result.name(),
                            result.isError(),
                            describeParts(result.content()));
            // The name of a Media is random by default.
            case MediaPart media ->
                    Arrays.asList(
                            "media",
                            media.media().getMimeType().toString(),
                            media.media().getId(),
                            media.media().getData());
            default -> part;
        };
    }
}
