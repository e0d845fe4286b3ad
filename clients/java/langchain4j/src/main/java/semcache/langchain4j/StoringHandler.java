package semcache.langchain4j;

import dev.langchain4j.model.chat.response.ChatResponse;
import dev.langchain4j.model.chat.response.CompleteToolCall;
import dev.langchain4j.model.chat.response.PartialResponse;
import dev.langchain4j.model.chat.response.PartialResponseContext;
import dev.langchain4j.model.chat.response.PartialThinking;
import dev.langchain4j.model.chat.response.PartialThinkingContext;
import dev.langchain4j.model.chat.response.PartialToolCall;
import dev.langchain4j.model.chat.response.PartialToolCallContext;
import dev.langchain4j.model.chat.response.StreamingChatResponseHandler;
import dev.langchain4j.model.chat.response.StreamingHandle;

import semcache.Miss;

/**
 * Forwards a model's stream. It stores a complete answer, and releases the lease in any other case.
 */
record StoringHandler(CachedRequest cached, Miss miss, StreamingChatResponseHandler handler)
        implements StreamingChatResponseHandler {
    /** A cancelled stream has no further callback. */
    private record ReleasingHandle(StreamingHandle handle, Miss miss) implements StreamingHandle {
        @Override
        public void cancel() {
            miss.close();
            handle.cancel();
        }

        @Override
        public boolean isCancelled() {
            return handle.isCancelled();
        }
    }

    @Override
    public void onPartialResponse(String text) {
        handler.onPartialResponse(text);
    }

    @Override
    public void onPartialResponse(PartialResponse part, PartialResponseContext context) {
        handler.onPartialResponse(
                part,
                new PartialResponseContext(new ReleasingHandle(context.streamingHandle(), miss)));
    }

    @Override
    public void onPartialThinking(PartialThinking part) {
        handler.onPartialThinking(part);
    }

    @Override
    public void onPartialThinking(PartialThinking part, PartialThinkingContext context) {
        handler.onPartialThinking(
                part,
                new PartialThinkingContext(new ReleasingHandle(context.streamingHandle(), miss)));
    }

    @Override
    public void onPartialToolCall(PartialToolCall part) {
        miss.close();
        handler.onPartialToolCall(part);
    }

    @Override
    public void onPartialToolCall(PartialToolCall part, PartialToolCallContext context) {
        miss.close();
        handler.onPartialToolCall(part, context);
    }

    @Override
    public void onCompleteToolCall(CompleteToolCall call) {
        miss.close();
        handler.onCompleteToolCall(call);
    }

    @Override
    public void onUnmappedRawEvent(Object event) {
        handler.onUnmappedRawEvent(event);
    }

    @Override
    public void onCompleteResponse(ChatResponse response) {
        // This may be an event loop. A request that overtakes the PUT waits for the lease.
        cached.storeAsync(miss, response);
        handler.onCompleteResponse(response);
    }

    @Override
    public void onError(Throwable error) {
        miss.close();
        handler.onError(error);
    }
}
