package semcache.testkit;

import java.time.Duration;
import java.time.Instant;
import java.util.concurrent.Callable;

/** Waits for a condition in a test. */
public final class Polling {
    private static final Duration TIMEOUT = Duration.ofSeconds(90);

    private Polling() {}

    /** Polls {@code condition}. An exception counts as false, and is the cause of a timeout. */
    public static void waitUntil(Callable<Boolean> condition) {
        Instant deadline = Instant.now().plus(TIMEOUT);
        Exception lastError = null;
        while (Instant.now().isBefore(deadline)) {
            try {
                if (condition.call()) {
                    return;
                }
            } catch (Exception error) {
                lastError = error;
            }
            sleepMillis(10);
        }
        throw new AssertionError("the condition is still false after " + TIMEOUT, lastError);
    }

    public static void sleepMillis(long millis) {
        try {
            Thread.sleep(millis);
        } catch (InterruptedException error) {
            throw new IllegalStateException(error);
        }
    }
}
