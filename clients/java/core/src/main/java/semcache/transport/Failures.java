package semcache.transport;

import semcache.SemCacheException;

import java.time.Duration;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Function;
import java.util.function.Supplier;

/** Converts a driver's exceptions to the client's. */
final class Failures {
    /** The error codes with which a server refuses every request, not only the current one. */
    private static final Set<String> OUTAGE_CODES =
            Set.of(
                    "LOADING",
                    "BUSY",
                    "READONLY",
                    "MASTERDOWN",
                    "CLUSTERDOWN",
                    "TRYAGAIN",
                    "NOAUTH",
                    "WRONGPASS");

    private Failures() {}

    static SemCacheException convertErrorReply(Throwable error) {
        String message = String.valueOf(error.getMessage());
        return new SemCacheException(
                message, OUTAGE_CODES.contains(message.split(" ", 2)[0]), error);
    }

    static SemCacheException createOutage(Throwable error) {
        return new SemCacheException(error.toString(), true, error);
    }

    /** Waits until {@code deadline}, a value of {@link System#nanoTime}. */
    static <T> T awaitResult(
            Future<T> future, long deadline, Function<Throwable, SemCacheException> converter) {
        try {
            return future.get(deadline - System.nanoTime(), TimeUnit.NANOSECONDS);
        } catch (ExecutionException error) {
            throw converter.apply(error.getCause());
        } catch (TimeoutException error) {
            throw new SemCacheException("Redis did not reply within the timeout", true, error);
        } catch (CancellationException error) {
            // The driver cancels the pending commands of a connection that closes.
            throw createOutage(error);
        } catch (InterruptedException _) {
            Thread.currentThread().interrupt();
            throw createCancellation();
        }
    }

    /** Runs {@code call} on {@code executor}, and interrupts it at {@code deadline}. */
    static <T> T callWithDeadline(
            Callable<T> call,
            Executor executor,
            long deadline,
            Function<Throwable, SemCacheException> converter) {
        var task = new FutureTask<>(call);
        executor.execute(task);
        try {
            return awaitResult(task, deadline, converter);
        } finally {
            task.cancel(true);
        }
    }

    /** Closes a connection that opens after {@code timeout}. */
    static Transport.NodeConnection openWithTimeout(
            Supplier<Transport.NodeConnection> open, Duration timeout) {
        var attempt = CompletableFuture.supplyAsync(open, Thread::startVirtualThread);
        try {
            return awaitResult(
                    attempt, System.nanoTime() + timeout.toNanos(), Failures::createOutage);
        } catch (RuntimeException error) {
            attempt.thenAccept(Transport.NodeConnection::close);
            throw error;
        }
    }

    static CancellationException createCancellation() {
        return new CancellationException("interrupted while waiting for Redis");
    }
}
