package semcache;

import static java.nio.charset.StandardCharsets.UTF_8;

import org.jspecify.annotations.Nullable;

import java.time.Duration;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.stream.IntStream;

/** Calls the application's embedder within a timeout, once for concurrent equal questions. */
final class QuestionEmbedder {
    /** Bounds the threads that a slow embedder can occupy. */
    private static final int MAX_CONCURRENT_CALLS = 256;

    /** Shorter questions fit the 128 tokens of the smallest common models. */
    private static final int MIN_TRUNCATED_BYTES = 256;

    private static final String PROBE_SUFFIX = " zebra violin 42";
    private static final double MIN_EQUAL_COSINE = 0.999_999;

    private final @Nullable Embedder embedder;
    private final Duration timeout;
    private final ExecutorService workers;
    private final CircuitBreaker breaker;
    private final Semaphore permits = new Semaphore(MAX_CONCURRENT_CALLS);
    private final Map<String, CompletableFuture<Embedding>> calls = new ConcurrentHashMap<>();

    QuestionEmbedder(
            @Nullable Embedder embedder,
            Duration timeout,
            ExecutorService workers,
            CircuitBreaker breaker) {
        this.embedder = embedder;
        this.timeout = timeout;
        this.workers = workers;
        this.breaker = breaker;
    }

    /** Returns {@link Embedding#NONE} if the embedder fails. */
    Embedding embedOrSkip(String question) {
        if (embedder == null || !breaker.allowsRequest()) {
            return Embedding.NONE;
        }
        var ownCall = new CompletableFuture<Embedding>();
        var call = Objects.requireNonNullElse(calls.putIfAbsent(question, ownCall), ownCall);
        try {
            if (call == ownCall) {
                startCall(question, ownCall.orTimeout(timeout.toNanos(), TimeUnit.NANOSECONDS));
            }
            Embedding embedding = call.get();
            breaker.recordSuccess();
            return embedding;
        } catch (ExecutionException error) {
            // An embedder that fails quickly may be rejecting only this question.
            breaker.recordFailure(error.getCause(), error.getCause() instanceof TimeoutException);
            return Embedding.NONE;
        } catch (RejectedExecutionException _) {
            ownCall.complete(Embedding.NONE);
            return Embedding.NONE;
        } catch (InterruptedException _) {
            throw Futures.restoreInterrupt();
        } finally {
            calls.remove(question, ownCall);
        }
    }

    private void startCall(String question, CompletableFuture<Embedding> result)
            throws InterruptedException {
        if (!permits.tryAcquire(timeout.toNanos(), TimeUnit.NANOSECONDS)) {
            return;
        }
        workers.execute(() -> {
            try {
                result.complete(embedQuestion(question));
            } catch (RuntimeException | LinkageError error) {
                result.completeExceptionally(error);
            } finally {
                permits.release();
            }
        });
    }

    /** Calls the embedder on this thread, with no timeout, and throws its exceptions. */
    Embedding embedQuestion(String question) {
        if (embedder == null) {
            return Embedding.NONE;
        }
        float[] vector = embedder.embed(question);
        if (vector.length == 0) {
            return new Embedding(null, null, "unreadable");
        }
        // The tokenizer is unknown, but a model that ignores a suffix has reached its token limit.
        if (question.getBytes(UTF_8).length >= MIN_TRUNCATED_BYTES
                && computeCosine(vector, embedder.embed(question + PROBE_SUFFIX))
                        >= MIN_EQUAL_COSINE) {
            return new Embedding(null, null, "truncated");
        }
        return Embedding.fromFloats(vector, embedder.getName());
    }

    private static double computeCosine(float[] first, float[] second) {
        return computeDotProduct(first, second)
                / Math.sqrt(computeDotProduct(first, first) * computeDotProduct(second, second));
    }

    private static double computeDotProduct(float[] first, float[] second) {
        return IntStream.range(0, Math.min(first.length, second.length))
                .mapToDouble(index -> (double) first[index] * second[index])
                .sum();
    }
}
