package semcache;

import org.jspecify.annotations.Nullable;

import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Executors;
import java.util.function.BiFunction;
import java.util.function.Consumer;
import java.util.function.Function;

/**
 * The methods of {@link SemCache}, returning futures. A local hit is complete on return, and other
 * requests run on virtual threads. To cancel a returned future cancels the model's future and
 * releases the lease.
 */
public final class AsyncSemCache {
    private final SemCache cache;

    AsyncSemCache(SemCache cache) {
        this.cache = cache;
    }

    /** As {@link SemCache#ask(String, ModelFunction)}. */
    public CompletableFuture<Answer> ask(
            String question, Function<String, ? extends CompletionStage<Reply>> model) {
        return ask(question, CacheOptions.create(), model);
    }

    /** As {@link SemCache#ask(String, CacheOptions, ModelFunction)}. */
    public CompletableFuture<Answer> ask(
            String question,
            CacheOptions options,
            Function<String, ? extends CompletionStage<Reply>> model) {
        return runUnlessLocal(
                question,
                options,
                hit -> hit,
                () ->
                        cache.ask(
                                question,
                                options,
                                asked -> Futures.awaitStage(model.apply(asked))));
    }

    /** As {@link SemCache#stream}. {@code model} takes the question and the sink for its chunks. */
    public CompletableFuture<Answer> stream(
            String question,
            CacheOptions options,
            BiFunction<String, Consumer<String>, ? extends CompletionStage<Reply>> model,
            Consumer<String> sink) {
        return Futures.runOnVirtualThread(() ->
                cache.stream(
                        question,
                        options,
                        (asked, chunks) -> Futures.awaitStage(model.apply(asked, chunks)),
                        sink));
    }

    /** As {@link SemCache#get(String, CacheOptions)}. */
    public CompletableFuture<Optional<Answer>> get(String question, CacheOptions options) {
        return runUnlessLocal(question, options, Optional::of, () -> cache.get(question, options));
    }

    /** As {@link SemCache#lookUp}. */
    public CompletableFuture<Lookup> lookUp(
            String question, CacheOptions options, @Nullable ModelFunction<?> refreshModel) {
        return runUnlessLocal(
                question, options, hit -> hit, () -> cache.lookUp(question, options, refreshModel));
    }

    /** As {@link SemCache#put}. */
    public CompletableFuture<OptionalLong> put(String question, CacheOptions options, Reply reply) {
        return Futures.runOnVirtualThread(() -> cache.put(question, options, reply));
    }

    /** As {@link SemCache#putPinned}. */
    public CompletableFuture<OptionalLong> putPinned(
            String question, CacheOptions options, Reply reply) {
        return Futures.runOnVirtualThread(() -> cache.putPinned(question, options, reply));
    }

    /** As {@link SemCache#invalidate}. */
    public CompletableFuture<Long> invalidate(Selector selector) {
        return Futures.runOnVirtualThread(() -> cache.invalidate(selector));
    }

    /** As {@link SemCache#clear}. */
    public CompletableFuture<Long> clear() {
        return Futures.runOnVirtualThread(cache::clear);
    }

    /** As {@link SemCache#clearPartition}. */
    public CompletableFuture<Long> clearPartition(Object tenant) {
        return Futures.runOnVirtualThread(() -> cache.clearPartition(tenant));
    }

    /** As {@link SemCache#listPartitions}. */
    public CompletableFuture<List<String>> listPartitions() {
        return Futures.runOnVirtualThread(cache::listPartitions);
    }

    /** As {@link SemCache#getSettings()}. */
    public CompletableFuture<Map<String, String>> getSettings() {
        return Futures.runOnVirtualThread(cache::getSettings);
    }

    /** As {@link SemCache#getSettings(Object)}. */
    public CompletableFuture<Map<String, String>> getSettings(Object tenant) {
        return Futures.runOnVirtualThread(() -> cache.getSettings(tenant));
    }

    /** As {@link SemCache#changeSettings(Map)}. */
    public CompletableFuture<Void> changeSettings(Map<String, ?> settings) {
        return runTask(() -> cache.changeSettings(settings));
    }

    /** As {@link SemCache#changeSettings(Object, Map)}. */
    public CompletableFuture<Void> changeSettings(Object tenant, Map<String, ?> settings) {
        return runTask(() -> cache.changeSettings(tenant, settings));
    }

    /** As {@link SemCache#sendFeedback(String, Answer, boolean)}. */
    public CompletableFuture<Void> sendFeedback(String asked, Answer hit, boolean isCorrect) {
        return sendFeedback(asked, CacheOptions.create(), hit, isCorrect);
    }

    /** As {@link SemCache#sendFeedback(String, CacheOptions, Answer, boolean)}. */
    public CompletableFuture<Void> sendFeedback(
            String asked, CacheOptions options, Answer hit, boolean isCorrect) {
        return runTask(() -> cache.sendFeedback(asked, options, hit, isCorrect));
    }

    private static CompletableFuture<Void> runTask(Runnable task) {
        return Futures.runOnVirtualThread(Executors.callable(task, null));
    }

    private <T> CompletableFuture<T> runUnlessLocal(
            String question,
            CacheOptions options,
            Function<Answer, T> convertHit,
            Callable<T> request) {
        Answer local = cache.pipeline.findLocal(question, cache.resolveOptions(options));
        return local != null
                ? CompletableFuture.completedFuture(convertHit.apply(local))
                : Futures.runOnVirtualThread(request);
    }
}
