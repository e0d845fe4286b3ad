package semcache.springai;

import static java.util.Objects.requireNonNull;

import org.springframework.ai.chat.client.ChatClient;
import org.springframework.ai.chat.client.ChatClientRequest;
import org.springframework.ai.chat.client.ChatClientResponse;
import org.springframework.ai.chat.client.advisor.api.AdvisorChain;
import org.springframework.ai.chat.client.advisor.api.BaseAdvisorChain;
import org.springframework.ai.chat.client.advisor.api.CallAdvisor;
import org.springframework.ai.chat.client.advisor.api.CallAdvisorChain;
import org.springframework.ai.chat.client.advisor.api.StreamAdvisor;
import org.springframework.ai.chat.client.advisor.api.StreamAdvisorChain;
import org.springframework.core.Ordered;

import reactor.core.publisher.Flux;

import semcache.CacheOptions;
import semcache.SemCache;

import java.util.TreeMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import java.util.function.Supplier;

/**
 * Caches a {@link ChatClient}'s calls and streams.
 *
 * <p>It runs first, to record the application's own prompt, and adds a second advisor directly
 * before the model. The lookup therefore sees what the memory, RAG and tool advisors have added,
 * and those advisors see a hit as they would see the model's answer.
 */
public final class SemCacheAdvisor implements CallAdvisor, StreamAdvisor {
    private static final String OPTIONS_KEY_PREFIX = "semcache.options.";
    private static final AtomicLong SEQUENCE = new AtomicLong();

    private final SemCache cache;
    private final Supplier<CacheOptions> defaults;

    /** Creates an advisor that uses the cache's default options. */
    public SemCacheAdvisor(SemCache cache) {
        this(cache, CacheOptions::create);
    }

    /**
     * Creates an advisor that calls {@code defaults} for each request. For a stream, Spring AI
     * makes that call at subscription, so pass thread-local values with {@link #withOptions}.
     */
    public SemCacheAdvisor(SemCache cache, Supplier<CacheOptions> defaults) {
        this.cache = requireNonNull(cache, "cache");
        this.defaults = requireNonNull(defaults, "defaults");
    }

    /** Sets the options of a request: {@code prompt().advisors(withOptions(options))}. */
    public static Consumer<ChatClient.AdvisorSpec> withOptions(CacheOptions options) {
        // Each call has its own key, so that a request's options do not replace a default tenant.
        return advisors ->
                advisors.param(
                        OPTIONS_KEY_PREFIX + "%016x".formatted(SEQUENCE.incrementAndGet()),
                        options);
    }

    @Override
    public ChatClientResponse adviseCall(ChatClientRequest request, CallAdvisorChain chain) {
        return appendLookup(chain.copy(this), request).nextCall(request);
    }

    @Override
    public Flux<ChatClientResponse> adviseStream(
            ChatClientRequest request, StreamAdvisorChain chain) {
        return appendLookup(chain.copy(this), request).nextStream(request);
    }

    private BaseAdvisorChain appendLookup(AdvisorChain remainingChain, ChatClientRequest request) {
        CacheOptions options =
                new TreeMap<>(request.context())
                        .values().stream()
                                .filter(CacheOptions.class::isInstance)
                                .map(CacheOptions.class::cast)
                                .reduce(defaults.get(), CacheOptions::overrideWith);
        return ((BaseAdvisorChain) remainingChain)
                .mutate()
                .push(new LookupAdvisor(cache, options, request.prompt()))
                .build();
    }

    @Override
    public String getName() {
        return "semcache";
    }

    @Override
    public int getOrder() {
        return Ordered.HIGHEST_PRECEDENCE;
    }
}
