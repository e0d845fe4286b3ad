package semcache;

import org.jspecify.annotations.Nullable;

import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Supplier;

/** One chat request on its way through a cache. It holds the rules that all adapters share. */
public final class ChatExchange {
    /** The key under which an adapter reports the {@link Layer}, in lower case. */
    public static final String LAYER_KEY = "semcache.layer";

    /** Separates the text from an adapter's JSON. The module's personal check stops there. */
    private static final char JSON_SEPARATOR = '\0';

    private static final AtomicReference<String> LAST_WARNING = new AtomicReference<>("");

    private final SemCache cache;
    private final ChatKey key;
    private final @Nullable Object model;

    private ChatExchange(SemCache cache, ChatKey key, @Nullable Object model) {
        this.cache = cache;
        this.key = key;
        this.model = model;
    }

    /**
     * Derives the key of a request. If {@code describePrompt} throws, or some input cannot be put
     * in the key, it logs the cause and the request bypasses the cache.
     */
    public static ChatExchange create(
            SemCache cache, CacheOptions options, Supplier<ChatPrompt> describePrompt) {
        CacheOptions resolved = cache.defaults.overrideWith(options);
        try {
            if (resolved.getMode() != Mode.BYPASS) {
                ChatPrompt prompt = describePrompt.get();
                return new ChatExchange(
                        cache,
                        ChatKey.fromPrompt(prompt, resolved, cache.getPartitionBy()),
                        prompt.model());
            }
        } catch (RuntimeException error) {
            String warning = "a chat request bypassed the cache: " + error;
            if (!LAST_WARNING.getAndSet(warning).equals(warning)) {
                SemCacheClient.LOGGER.log(System.Logger.Level.WARNING, warning);
            }
        }
        return new ChatExchange(cache, ChatKey.BYPASS, null);
    }

    /**
     * As {@link SemCache#lookUp}.
     *
     * @param regenerate calls the model with the given text in the last user message
     */
    public Lookup lookUp(ModelFunction<?> regenerate) {
        return cache.lookUp(key.question(), key.options(), createRefreshModel(regenerate));
    }

    /** As {@link #lookUp}, without blocking. */
    public CompletableFuture<Lookup> lookUpAsync(ModelFunction<?> regenerate) {
        return cache.async().lookUp(key.question(), key.options(), createRefreshModel(regenerate));
    }

    private @Nullable ModelFunction<Exception> createRefreshModel(ModelFunction<?> regenerate) {
        if (!key.isVerbatim()) {
            return null;
        }
        return stored ->
                hasSameEndpoint()
                        ? regenerate.generate(key.prefix() + stored + key.suffix())
                        : Reply.uncached("");
    }

    /**
     * Returns false if a model call on this thread would have other headers than the key has, as
     * with a supplier that reads a thread-local tenant. Its answer must not be stored.
     */
    public boolean hasSameEndpoint() {
        return model != null && ModelInspector.describeModel(model).equals(key.modelDescription());
    }

    /**
     * Builds the reply for a complete answer with no tool call.
     *
     * @param json the whole message, or null if it is only {@code text}
     */
    public Reply createReply(@Nullable String text, @Nullable String json, long cost) {
        if (text == null || text.isBlank() || text.indexOf(JSON_SEPARATOR) >= 0) {
            return Reply.uncached("");
        }
        var values = key.options().values;
        boolean mayShare = values.user != null && values.fallback == Fallback.USER;
        if (mayShare && values.isGeneral != null && values.isGeneral.test(text)) {
            // The reasoning can mention the user, and neither check has read it.
            return Reply.of(text).withCost(cost).asGeneral();
        }
        return Reply.of(json == null ? text : text + JSON_SEPARATOR + json).withCost(cost);
    }

    /** Returns the {@code json} of {@link #createReply}, or nothing if the hit is plain text. */
    public static Optional<String> extractJson(Answer hit) {
        int index = hit.text().indexOf(JSON_SEPARATOR);
        return index < 0 ? Optional.empty() : Optional.of(hit.text().substring(index + 1));
    }
}
