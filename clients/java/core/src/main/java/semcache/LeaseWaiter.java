package semcache;

import java.time.Duration;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Supplier;

/**
 * Waits for another caller's lease by polling. Of the callers with one question, only one polls.
 */
final class LeaseWaiter {
    private static final long MIN_DELAY_MILLIS = 10;
    private static final long MAX_DELAY_MILLIS = 100;

    /**
     * If this many holders in a row stored nothing, the answer is probably a tool call, personal or
     * an error. To keep waiting would run every caller's model call in sequence.
     */
    private static final int MAX_HANDOVERS = 2;

    /** Each completes when its poller stops, with whether the lease passed to that poller. */
    private final Map<QueryKey, CompletableFuture<Boolean>> polls = new ConcurrentHashMap<>();

    private final Duration timeout;

    LeaseWaiter(Duration timeout) {
        this.timeout = timeout;
    }

    /**
     * Repeats {@code fetch} while it is busy. Returns a busy response if the caller should stop
     * waiting.
     */
    Response fetchUntilReady(QueryKey key, Supplier<Response> fetch) {
        long deadline = System.nanoTime() + timeout.toNanos();
        int handoverCount = 0;
        Response response = fetch.get();
        try {
            while (response.isBusy()
                    && handoverCount < MAX_HANDOVERS
                    && deadline - System.nanoTime() > 0) {
                var ownPoll = new CompletableFuture<Boolean>();
                var otherPoll = polls.putIfAbsent(key, ownPoll);
                if (otherPoll == null) {
                    try {
                        response = pollUntil(deadline, fetch);
                        return response;
                    } finally {
                        polls.remove(key);
                        ownPoll.complete(!response.isBusy() && !response.isHit());
                    }
                }
                if (otherPoll.get(deadline - System.nanoTime(), TimeUnit.NANOSECONDS)) {
                    handoverCount++;
                }
                // The poller's result is not shared: only the module decides what a caller may
                // read.
                response = fetch.get();
            }
        } catch (TimeoutException | ExecutionException _) {
            // The response is still busy.
        } catch (InterruptedException _) {
            throw Futures.restoreInterrupt();
        }
        return response;
    }

    private static Response pollUntil(long deadline, Supplier<Response> fetch)
            throws InterruptedException {
        for (long delay = MIN_DELAY_MILLIS; ; delay = Math.min(2 * delay, MAX_DELAY_MILLIS)) {
            Thread.sleep(delay);
            Response response = fetch.get();
            if (!response.isBusy() || deadline - System.nanoTime() <= 0) {
                return response;
            }
        }
    }
}
