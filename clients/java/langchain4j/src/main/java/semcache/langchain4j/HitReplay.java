package semcache.langchain4j;

import dev.langchain4j.model.chat.response.ChatModelStreamingEvent;
import dev.langchain4j.model.chat.response.ChatResponse;
import dev.langchain4j.model.chat.response.CompleteResponse;
import dev.langchain4j.model.chat.response.PartialResponse;
import dev.langchain4j.model.chat.response.PartialResponseContext;
import dev.langchain4j.model.chat.response.PartialThinking;
import dev.langchain4j.model.chat.response.PartialThinkingContext;
import dev.langchain4j.model.chat.response.StreamingChatResponseHandler;
import dev.langchain4j.model.chat.response.StreamingHandle;

import java.util.concurrent.Flow;
import java.util.concurrent.SubmissionPublisher;

/** Delivers a hit as the events of a stream. It is also that stream's handle. */
final class HitReplay implements StreamingHandle {
    private volatile boolean isCancelled;

    private HitReplay() {}

    static void sendToHandler(ChatResponse hit, StreamingChatResponseHandler handler) {
        var handle = new HitReplay();
        try {
            if (hit.aiMessage().thinking() != null) {
                handler.onPartialThinking(
                        new PartialThinking(hit.aiMessage().thinking()),
                        new PartialThinkingContext(handle));
            }
            if (!handle.isCancelled && !hit.aiMessage().text().isEmpty()) {
                handler.onPartialResponse(
                        new PartialResponse(hit.aiMessage().text()),
                        new PartialResponseContext(handle));
            }
            if (!handle.isCancelled) {
                handler.onCompleteResponse(hit);
            }
        } catch (RuntimeException error) {
            // LangChain4j's own models report a handler's exception in this way.
            handler.onError(error);
        }
    }

    static void sendToSubscriber(
            ChatResponse hit, Flow.Subscriber<? super ChatModelStreamingEvent> subscriber) {
        try (var publisher =
                new SubmissionPublisher<ChatModelStreamingEvent>(
                        Thread::startVirtualThread, Flow.defaultBufferSize())) {
            publisher.subscribe(subscriber);
            if (hit.aiMessage().thinking() != null) {
                publisher.submit(new PartialThinking(hit.aiMessage().thinking()));
            }
            if (!hit.aiMessage().text().isEmpty()) {
                publisher.submit(new PartialResponse(hit.aiMessage().text()));
            }
            publisher.submit(new CompleteResponse(hit));
        }
    }

    @Override
    public void cancel() {
        isCancelled = true;
    }

    @Override
    public boolean isCancelled() {
        return isCancelled;
    }
}
