package semcache.langchain4j;

import static java.util.Objects.requireNonNull;

import dev.langchain4j.model.ModelProvider;
import dev.langchain4j.model.chat.Capability;
import dev.langchain4j.model.chat.ChatRequestOptions;
import dev.langchain4j.model.chat.StreamingChatModel;
import dev.langchain4j.model.chat.request.ChatRequest;
import dev.langchain4j.model.chat.request.ChatRequestParameters;
import dev.langchain4j.model.chat.response.ChatModelStreamingEvent;
import dev.langchain4j.model.chat.response.ChatResponse;
import dev.langchain4j.model.chat.response.StreamingChatResponseHandler;

import semcache.Answer;
import semcache.CacheOptions;
import semcache.Miss;
import semcache.ModelFunction;
import semcache.SemCache;

import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Flow;
import java.util.concurrent.SubmissionPublisher;
import java.util.function.Supplier;

/**
 * Caches a {@link StreamingChatModel}. A hit arrives as one partial response. The methods with a
 * handler run the lookup on the caller's thread, and those that return a publisher do not block.
 */
public final class CachingStreamingChatModel implements StreamingChatModel {
    private final StreamingChatModel delegate;
    private final SemCache cache;
    private final Supplier<CacheOptions> defaults;

    /** Wraps {@code delegate}, with the cache's default options. */
    public CachingStreamingChatModel(StreamingChatModel delegate, SemCache cache) {
        this(delegate, cache, CacheOptions::create);
    }

    /**
     * Wraps {@code delegate}, and calls {@code defaults} for each request. See also {@link
     * ChatRequests#withOptions}.
     */
    public CachingStreamingChatModel(
            StreamingChatModel delegate, SemCache cache, Supplier<CacheOptions> defaults) {
        this.delegate = requireNonNull(delegate, "delegate");
        this.cache = requireNonNull(cache, "cache");
        this.defaults = requireNonNull(defaults, "defaults");
    }

    @Override
    public void chat(
            ChatRequest request, ChatRequestOptions options, StreamingChatResponseHandler handler) {
        CachedRequest cached = prepareRequest(request);
        switch (cached.exchange.lookUp(createRefreshModel(cached))) {
            case Answer hit -> HitReplay.sendToHandler(cached.buildHit(hit), handler);
            case Miss miss -> {
                try {
                    delegate.chat(
                            cached.request, options, new StoringHandler(cached, miss, handler));
                } catch (RuntimeException error) {
                    miss.close();
                    throw error;
                }
            }
        }
    }

    @Override
    public Flow.Publisher<ChatModelStreamingEvent> chat(ChatRequest request) {
        CachedRequest cached = prepareRequest(request);
        return subscriber ->
                cached.exchange
                        .lookUpAsync(createRefreshModel(cached))
                        .thenAccept(lookup -> {
                            switch (lookup) {
                                case Answer hit ->
                                        HitReplay.sendToSubscriber(
                                                cached.buildHit(hit), subscriber);
                                case Miss miss -> subscribeToModel(cached, miss, subscriber);
                            }
                        })
                        .exceptionally(error -> {
                            var failed = new SubmissionPublisher<ChatModelStreamingEvent>();
                            failed.closeExceptionally(error.getCause());
                            failed.subscribe(subscriber);
                            return null;
                        });
    }

    private void subscribeToModel(
            CachedRequest cached,
            Miss miss,
            Flow.Subscriber<? super ChatModelStreamingEvent> subscriber) {
        try {
            cached.closeIfEndpointChanged(miss);
            delegate.chat(cached.request)
                    .subscribe(new StoringSubscriber(cached, miss, subscriber));
        } catch (RuntimeException error) {
            miss.close();
            throw error;
        }
    }

    private CachedRequest prepareRequest(ChatRequest request) {
        return new CachedRequest(
                cache, defaults.get(), request, delegate, defaultRequestParameters());
    }

    private ModelFunction<Exception> createRefreshModel(CachedRequest cached) {
        return text -> {
            var result = new CompletableFuture<ChatResponse>();
            delegate.chat(
                    cached.replaceUserText(text),
                    new StreamingChatResponseHandler() {
                        @Override
                        public void onCompleteResponse(ChatResponse response) {
                            result.complete(response);
                        }

                        @Override
                        public void onError(Throwable error) {
                            result.completeExceptionally(error);
                        }
                    });
            return cached.convertResponse(result.get());
        };
    }

    @Override
    public void doChat(ChatRequest request, StreamingChatResponseHandler handler) {
        chat(request, handler);
    }

    @Override
    public Flow.Publisher<ChatModelStreamingEvent> doChat(ChatRequest request) {
        return chat(request);
    }

    @Override
    public ChatRequestParameters defaultRequestParameters() {
        return delegate.defaultRequestParameters();
    }

    @Override
    public ModelProvider provider() {
        return delegate.provider();
    }

    @Override
    public Set<Capability> supportedCapabilities() {
        return delegate.supportedCapabilities();
    }
}
