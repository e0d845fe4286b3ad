package semcache.langchain4j;

import static java.util.Objects.requireNonNull;

import dev.langchain4j.data.message.ChatMessage;
import dev.langchain4j.data.message.UserMessage;
import dev.langchain4j.rag.content.Content;
import dev.langchain4j.rag.content.ContentMetadata;
import dev.langchain4j.rag.content.injector.ContentInjector;
import dev.langchain4j.rag.content.injector.DefaultContentInjector;

import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * Tells a caching model which part of a RAG prompt is the question, and which documents were
 * retrieved. Without it, the whole prompt is the question.
 */
public final class CacheContentInjector implements ContentInjector {
    static final String QUESTION_KEY = "semcache.question";
    static final String DOCUMENT_IDS_KEY = "semcache.documents";

    private final ContentInjector delegate;

    /** Wraps LangChain4j's default injector. */
    public CacheContentInjector() {
        this(new DefaultContentInjector());
    }

    /** Wraps the application's injector. */
    public CacheContentInjector(ContentInjector delegate) {
        this.delegate = requireNonNull(delegate, "delegate");
    }

    @Override
    public ChatMessage inject(List<Content> contents, ChatMessage message) {
        ChatMessage result = delegate.inject(contents, message);
        if (!(message instanceof UserMessage original
                && original.hasSingleText()
                && result instanceof UserMessage augmented)) {
            return result;
        }
        List<String> documentIds =
                contents.stream()
                        .map(content -> content.metadata().get(ContentMetadata.EMBEDDING_ID))
                        .filter(Objects::nonNull)
                        .map(Object::toString)
                        .toList();
        return ChatRequests.withAttributes(
                augmented,
                attributes ->
                        attributes.putAll(
                                Map.of(
                                        QUESTION_KEY,
                                        original.singleText(),
                                        DOCUMENT_IDS_KEY,
                                        documentIds)));
    }
}
