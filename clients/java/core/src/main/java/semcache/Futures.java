package semcache;

import java.util.Collection;
import java.util.concurrent.Callable;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;

/** Converts between blocking calls and futures, so that each flow is written once. */
final class Futures {
    private Futures() {}

    /**
     * Runs {@code task} on a virtual thread, which cancellation or a timeout of the result
     * interrupts.
     */
    static <T> CompletableFuture<T> runOnVirtualThread(Callable<T> task) {
        var result = new CompletableFuture<T>();
        var isFinished = new AtomicBoolean();
        Thread thread =
                Thread.startVirtualThread(() -> {
                    try {
                        T value = task.call();
                        isFinished.set(true);
                        if (!result.complete(value) && value instanceof Miss miss) {
                            miss.close();
                        }
                    } catch (Throwable error) {
                        isFinished.set(true);
                        result.completeExceptionally(error);
                    }
                });
        result.whenComplete((_, _) -> {
            if (!isFinished.get()) {
                thread.interrupt();
            }
        });
        return result;
    }

    /** Waits for {@code stage}, and throws its own exception. An interrupt cancels it. */
    static <T> T awaitStage(CompletionStage<T> stage) throws Exception {
        CompletableFuture<T> future = stage.toCompletableFuture();
        try {
            return future.get();
        } catch (ExecutionException error) {
            throw error.getCause() instanceof Exception cause ? cause : error;
        } catch (InterruptedException _) {
            future.cancel(true);
            throw restoreInterrupt();
        }
    }

    /** Waits for a task that throws no checked exception. An interrupt does not cancel it. */
    static <T> T awaitUnchecked(Future<T> future) {
        try {
            return future.get();
        } catch (ExecutionException error) {
            throw error.getCause() instanceof RuntimeException cause
                    ? cause
                    : new IllegalStateException(error.getCause());
        } catch (InterruptedException _) {
            throw restoreInterrupt();
        }
    }

    /** Runs {@code task} for all items at once, and waits for them. */
    static <T> void runConcurrently(Collection<T> items, Consumer<T> task) {
        if (items.size() <= 1) {
            items.forEach(task);
            return;
        }
        var runs =
                items.stream()
                        .map(item ->
                                runOnVirtualThread(Executors.callable(() -> task.accept(item))))
                        .toList();
        try {
            runs.forEach(Futures::awaitUnchecked);
        } finally {
            runs.forEach(run -> run.cancel(true));
        }
    }

    /** Sets the interrupt flag again, and returns the exception to throw. */
    static CancellationException restoreInterrupt() {
        Thread.currentThread().interrupt();
        return new CancellationException("the request was interrupted");
    }
}
