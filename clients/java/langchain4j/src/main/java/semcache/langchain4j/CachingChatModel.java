package semcache.langchain4j;

import static java.util.Objects.requireNonNull;

import dev.langchain4j.model.ModelProvider;
import dev.langchain4j.model.chat.Capability;
import dev.langchain4j.model.chat.ChatModel;
import dev.langchain4j.model.chat.ChatRequestOptions;
import dev.langchain4j.model.chat.request.ChatRequest;
import dev.langchain4j.model.chat.request.ChatRequestParameters;
import dev.langchain4j.model.chat.response.ChatResponse;

import semcache.Answer;
import semcache.CacheOptions;
import semcache.Lookup;
import semcache.Miss;
import semcache.ModelFunction;
import semcache.SemCache;

import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;

/** Caches a {@link ChatModel}. The wrapped model's listeners see only the calls that reach it. */
public final class CachingChatModel implements ChatModel {
    private final ChatModel delegate;
    private final SemCache cache;
    private final Supplier<CacheOptions> defaults;

    /** Wraps {@code delegate}, with the cache's default options. */
    public CachingChatModel(ChatModel delegate, SemCache cache) {
        this(delegate, cache, CacheOptions::create);
    }

    /**
     * Wraps {@code delegate}, and calls {@code defaults} for each request. See also {@link
     * ChatRequests#withOptions}.
     */
    public CachingChatModel(ChatModel delegate, SemCache cache, Supplier<CacheOptions> defaults) {
        this.delegate = requireNonNull(delegate, "delegate");
        this.cache = requireNonNull(cache, "cache");
        this.defaults = requireNonNull(defaults, "defaults");
    }

    @Override
    public ChatResponse chat(ChatRequest request, ChatRequestOptions options) {
        CachedRequest cached = prepareRequest(request);
        return switch (cached.exchange.lookUp(createRefreshModel(cached))) {
            case Answer hit -> cached.buildHit(hit);
            case Miss miss -> {
                try (miss) {
                    ChatResponse response = delegate.chat(cached.request, options);
                    miss.store(cached.convertResponse(response));
                    yield response;
                }
            }
        };
    }

    @Override
    public CompletableFuture<ChatResponse> chatAsync(
            ChatRequest request, ChatRequestOptions options) {
        CachedRequest cached = prepareRequest(request);
        var result = new CompletableFuture<ChatResponse>();
        CompletableFuture<Lookup> lookup = cached.exchange.lookUpAsync(createRefreshModel(cached));
        result.whenComplete((_, _) -> lookup.cancel(true));
        lookup.thenCompose(found ->
                        switch (found) {
                            case Answer hit ->
                                    CompletableFuture.completedFuture(cached.buildHit(hit));
                            case Miss miss -> {
                                result.whenComplete((_, _) -> miss.close());
                                cached.closeIfEndpointChanged(miss);
                                CompletableFuture<ChatResponse> call =
                                        delegate.chatAsync(cached.request, options);
                                result.whenComplete((_, _) -> call.cancel(true));
                                yield call.thenCompose(response ->
                                        cached.storeAsync(miss, response).thenApply(_ -> response));
                            }
                        })
                .thenAccept(result::complete)
                .exceptionally(error -> {
                    result.completeExceptionally(error);
                    return null;
                });
        return result;
    }

    private CachedRequest prepareRequest(ChatRequest request) {
        return new CachedRequest(
                cache, defaults.get(), request, delegate, defaultRequestParameters());
    }

    private ModelFunction<RuntimeException> createRefreshModel(CachedRequest cached) {
        return text -> cached.convertResponse(delegate.chat(cached.replaceUserText(text)));
    }

    @Override
    public ChatResponse doChat(ChatRequest request) {
        return chat(request);
    }

    @Override
    public CompletableFuture<ChatResponse> doChatAsync(ChatRequest request) {
        return chatAsync(request);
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
