package semcache;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.util.Objects.requireNonNull;

import org.jspecify.annotations.Nullable;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.concurrent.CancellationException;
import java.util.function.Consumer;

/**
 * One cache, which is one Redis key or {@linkplain Builder#partitionBy one for each tenant}. It is
 * thread-safe; create it once with {@link SemCacheClient#newCache}.
 *
 * <p>If Redis or the embedder fails, a lookup logs the failure and continues without it. The other
 * methods throw {@link SemCacheException}. An interrupted call throws {@link
 * CancellationException}.
 */
public final class SemCache {
    private static final byte[] CURRENT_TICKET = "now".getBytes(US_ASCII);

    final CacheOptions defaults;
    final LookupPipeline pipeline;

    private final Keyspace keyspace;
    private final PartitionRegistry registry;
    private final PartitionJoiner joiner;
    private final LocalTier localTier;
    private final QuestionEmbedder embedder;
    private final AnswerWriter writer;
    private final Invalidator invalidator;
    private final Configurator configurator;

    private SemCache(Builder builder) {
        CacheListener listener =
                builder.listener != null ? builder.listener : new CacheListener() {};
        defaults = builder.defaults;
        keyspace = new Keyspace(builder.client, builder.name, builder.partitionBy, listener);
        var settings = new PartitionSettings(keyspace);
        registry = new PartitionRegistry(keyspace, settings);
        joiner = new PartitionJoiner(keyspace, registry, listener);
        configurator = new Configurator(keyspace, settings, registry, joiner);
        localTier = new LocalTier(keyspace, builder.localSize);
        embedder =
                new QuestionEmbedder(
                        builder.embedder,
                        builder.embedTimeout,
                        builder.client.workers,
                        new CircuitBreaker(builder.name, "embedder", listener));
        writer = new AnswerWriter(localTier);
        invalidator = new Invalidator(registry, localTier, embedder, builder.readsReplicas);
        pipeline =
                new LookupPipeline(
                        localTier,
                        joiner,
                        embedder,
                        writer,
                        builder.leaseWaitTimeout,
                        builder.readsReplicas,
                        builder.listener);
    }

    /** As {@link #ask(String, CacheOptions, ModelFunction)}, with the cache's defaults. */
    public <E extends Exception> Answer ask(String question, ModelFunction<E> model) throws E {
        return ask(question, CacheOptions.create(), model);
    }

    /**
     * Returns the cached answer, or else calls {@code model} and stores its reply. Concurrent
     * callers with this question or a paraphrase wait for that one call.
     *
     * @throws E if {@code model} throws it; nothing is stored
     */
    public <E extends Exception> Answer ask(
            String question, CacheOptions options, ModelFunction<E> model) throws E {
        return switch (lookUp(question, options, requireNonNull(model, "model"))) {
            case Answer hit -> hit;
            case Miss miss -> miss.generateAnswer(model);
        };
    }

    /**
     * As {@link #ask(String, CacheOptions, ModelFunction)}, and passes the answer to {@code sink}
     * as it arrives. A hit is one chunk. If {@code sink} throws, nothing is stored.
     */
    public <E extends Exception> Answer stream(
            String question,
            CacheOptions options,
            StreamingModelFunction<E> model,
            Consumer<String> sink)
            throws E {
        return switch (lookUp(question, options, stored -> model.generate(stored, _ -> {}))) {
            case Answer hit -> {
                sink.accept(hit.text());
                yield hit;
            }
            case Miss miss ->
                    miss.generateAnswer(asked ->
                            model.generate(
                                    asked,
                                    chunk -> {
                                        try {
                                            sink.accept(chunk);
                                        } catch (RuntimeException error) {
                                            // The model function may catch this, and return the
                                            // part that it has.
                                            miss.close();
                                            throw error;
                                        }
                                    }));
        };
    }

    /** As {@link #get(String, CacheOptions)}, with the cache's defaults. */
    public Optional<Answer> get(String question) {
        return get(question, CacheOptions.create());
    }

    /** Returns the cached answer. It neither takes a lease nor waits for one. */
    public Optional<Answer> get(String question, CacheOptions options) {
        return findAnswer(question, options, false, null) instanceof Answer hit
                ? Optional.of(hit)
                : Optional.empty();
    }

    /**
     * Runs the first half of {@code ask}, for a model API that answers through callbacks.
     *
     * @param refreshModel regenerates a hit that is near its expiry; null disables refresh
     * @return a hit, or a {@link Miss} that the caller must store or close
     */
    public Lookup lookUp(
            String question, CacheOptions options, @Nullable ModelFunction<?> refreshModel) {
        return findAnswer(question, options, true, refreshModel);
    }

    private Lookup findAnswer(
            String question,
            CacheOptions options,
            boolean willStore,
            @Nullable ModelFunction<?> refreshModel) {
        CacheOptions resolved = resolveOptions(options);
        Answer local = pipeline.findLocal(requireNonNull(question, "question"), resolved);
        return local != null
                ? local
                : pipeline.findRemote(question, resolved, willStore, refreshModel);
    }

    /**
     * Stores an answer that is known to be current. Returns its id, or nothing if it is declined.
     */
    public OptionalLong put(String question, CacheOptions options, Reply reply) {
        return storeCurrent(question, options, reply, false);
    }

    /** As {@link #put}, and exempts the entry from expiry and eviction, as for a FAQ. */
    public OptionalLong putPinned(String question, CacheOptions options, Reply reply) {
        return storeCurrent(question, options, reply, true);
    }

    private OptionalLong storeCurrent(
            String question, CacheOptions options, Reply reply, boolean isPinned) {
        if (!reply.isStorable()) {
            return OptionalLong.empty();
        }
        CacheOptions resolved =
                resolveOptions(options).copyWith(copy -> copy.ttl = isPinned ? null : copy.ttl);
        RemoteCache remote = keyspace.requireCache(resolved);
        Embedding embedding = embedder.embedQuestion(question);
        long storeDeadline = joiner.joinPartition(remote);
        var target =
                new AnswerWriter.Target(
                        remote, question, resolved, embedding, CURRENT_TICKET, storeDeadline);
        try {
            long id = writer.storeReply(target, reply, isPinned);
            return id == 0 ? OptionalLong.empty() : OptionalLong.of(id);
        } finally {
            localTier.removeEntries(remote);
        }
    }

    /**
     * Removes the selected entries within the cache's default scope, and rejects such answers that
     * are still being generated. With no tenant in that scope or in {@code selector}, it applies to
     * every partition. Returns the number removed.
     *
     * @throws PartitionException if it fails in some of several partitions
     */
    public long invalidate(Selector selector) {
        return invalidator.invalidateEntries(selector, defaults);
    }

    /**
     * Removes every entry, in every scope and partition. Returns the number removed.
     *
     * @throws PartitionException if it fails in some of several partitions
     */
    public long clear() {
        return invalidator.clearEntries(null);
    }

    /** Removes every entry of one tenant. Returns the number removed. */
    public long clearPartition(Object tenant) {
        return invalidator.clearEntries(keyspace.requirePartition(tenant));
    }

    /** Returns the tenants of a partitioned cache, as they are encoded in its scopes. */
    public List<String> listPartitions() {
        keyspace.requirePartitionBy();
        return registry.listCaches().stream()
                .map(keyspace::decodeTenant)
                .map(Replies::parseText)
                .toList();
    }

    /**
     * Returns the effective settings, which for a partitioned cache are those of all partitions.
     */
    public Map<String, String> getSettings() {
        return configurator.fetchSettings(null);
    }

    /** Returns the effective settings of one tenant. */
    public Map<String, String> getSettings(Object tenant) {
        return configurator.fetchSettings(keyspace.requirePartition(tenant));
    }

    /**
     * Changes settings such as {@code max-memory}, in every partition including later ones.
     *
     * @throws PartitionException if it fails in some of several partitions
     */
    public void changeSettings(Map<String, ?> settings) {
        writeAndClearLocal(null, () -> configurator.changeSettings(null, settings));
    }

    /** Changes one tenant's settings, which take precedence until they are set to "default". */
    public void changeSettings(Object tenant, Map<String, ?> settings) {
        RemoteCache partition = keyspace.requirePartition(tenant);
        writeAndClearLocal(partition, () -> configurator.changeSettings(partition, settings));
    }

    /** As {@link #sendFeedback(String, CacheOptions, Answer, boolean)}, with the defaults. */
    public void sendFeedback(String asked, Answer hit, boolean isCorrect) {
        sendFeedback(asked, CacheOptions.create(), hit, isCorrect);
    }

    /**
     * Reports whether {@code hit} was a correct answer to the question {@code asked}. An incorrect
     * pair is blocked at once, and each verdict trains the cache's verifier.
     *
     * @param options those of the lookup, whose tenant selects the partition
     */
    public void sendFeedback(String asked, CacheOptions options, Answer hit, boolean isCorrect) {
        RemoteCache remote = keyspace.requireCache(resolveOptions(options));
        if (!hit.isHit()) {
            throw new IllegalArgumentException("hit.layer is model, expected a cache layer");
        }
        var arguments =
                new Arguments()
                        .add(isCorrect ? "SAME" : "DIFFERENT")
                        .add(asked)
                        .add(hit.question())
                        .add(Double.toString(hit.score()));
        writeAndClearLocal(remote, () -> remote.execute("SEMCACHE.FEEDBACK", arguments));
    }

    /** Returns a view of this cache whose methods return futures. */
    public AsyncSemCache async() {
        return new AsyncSemCache(this);
    }

    /** The channel's message can arrive after this caller's next lookup. */
    private void writeAndClearLocal(@Nullable RemoteCache remote, Runnable write) {
        try {
            write.run();
        } finally {
            localTier.removeEntries(remote);
        }
    }

    /** Returns the scope pair that names a request's tenant, or null. */
    @Nullable String getPartitionBy() {
        return keyspace.partitionBy;
    }

    CacheOptions resolveOptions(CacheOptions options) {
        return defaults.overrideWith(options.requireNoPromptOptions());
    }

    /** The settings of a {@link SemCache}. */
    public static final class Builder {
        private final SemCacheClient client;
        private final String name;
        private @Nullable Embedder embedder;
        private @Nullable CacheListener listener;
        private CacheOptions defaults = CacheOptions.create();
        private Duration embedTimeout = Duration.ofSeconds(2);
        private Duration leaseWaitTimeout = Duration.ofSeconds(60);
        private int localSize = 1024;
        private @Nullable String partitionBy;
        private boolean readsReplicas;

        Builder(SemCacheClient client, String name) {
            this.client = client;
            this.name = name;
        }

        /** Sets the embedder. Without one, only the exact layer works. */
        public Builder embedder(Embedder embedder) {
            this.embedder = requireNonNull(embedder, "embedder");
            return this;
        }

        /** Sets the options that each request starts from. */
        public Builder defaults(CacheOptions defaults) {
            this.defaults = defaults.requireNoPromptOptions();
            return this;
        }

        /** Sets how long a lookup waits for the embedder. The default is 2 s. */
        public Builder embedTimeout(Duration timeout) {
            embedTimeout = requireNonNull(timeout, "timeout");
            return this;
        }

        /** Sets how long a lookup waits for another caller's model call. The default is 60 s. */
        public Builder leaseWaitTimeout(Duration timeout) {
            leaseWaitTimeout = requireNonNull(timeout, "timeout");
            return this;
        }

        /** Sets the capacity of the local tier. The default is 1,024 answers, and 0 disables it. */
        public Builder localSize(int entryCount) {
            if (entryCount < 0) {
                throw new IllegalArgumentException(
                        "localSize is " + entryCount + ", expected 0 or more");
            }
            localSize = entryCount;
            return this;
        }

        /**
         * Gives each value of the scope pair {@code pairName} its own key, {@code <name>:<value>}.
         * A lookup or put without that pair then throws {@link IllegalArgumentException}.
         */
        public Builder partitionBy(String pairName) {
            if (pairName.isEmpty() || pairName.equals("user")) {
                throw new IllegalArgumentException(
                        "partitionBy is '"
                                + pairName
                                + "', expected a scope pair other than 'user'");
            }
            partitionBy = pairName;
            return this;
        }

        /**
         * Spreads lookups over each primary and its replicas. A replica's answer can be up to three
         * seconds out of date.
         */
        public Builder readFromReplicas(boolean isEnabled) {
            readsReplicas = isEnabled;
            return this;
        }

        /** Sets the listener for metrics, such as a {@code MicrometerListener}. */
        public Builder listener(CacheListener listener) {
            this.listener = requireNonNull(listener, "listener");
            return this;
        }

        /** Returns the cache. It sends no command. */
        public SemCache build() {
            return new SemCache(this);
        }
    }
}
