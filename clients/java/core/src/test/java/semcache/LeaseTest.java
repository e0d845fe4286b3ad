package semcache;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import static semcache.testkit.Polling.waitUntil;

import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

import semcache.testkit.Polling;
import semcache.testkit.TcpProxy;

import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;

class LeaseTest extends CacheFixture {
    /** RELEASE tells a released lease from one that timed out. */
    private void waitForRelease() {
        waitUntil(() ->
                server.execute("INFO", "commandstats")
                        .toString()
                        .toLowerCase(Locale.ROOT)
                        .contains("semcache.release"));
        assertThat(server.getCounter(KEY, "leases")).isZero();
        assertThat(server.getCounter(KEY, "entries")).isZero();
    }

    @BeforeEach
    void resetCommandStatistics() {
        server.execute("CONFIG", "RESETSTAT");
    }

    @Test
    void modelExceptionReachesCallerAndReleasesLease() {
        var error = new IOException("the model failed");

        assertThatThrownBy(() ->
                        cache.ask(
                                QUESTION,
                                _ -> {
                                    throw error;
                                }))
                .isSameAs(error);
        waitForRelease();
    }

    @Test
    void failedFutureReachesCallerAndReleasesLease() {
        var error = new IOException("the model failed");

        assertThatThrownBy(
                        cache.async().ask(QUESTION, _ -> CompletableFuture.failedFuture(error))
                                ::join)
                .cause()
                .isSameAs(error);
        waitForRelease();
    }

    @Test
    void uncachedReplyReleasesLease() {
        assertThat(cache.ask(QUESTION, _ -> Reply.uncached("cut off")).text()).isEqualTo("cut off");
        waitForRelease();
    }

    @Test
    void cancellationCancelsModelAndReleasesLease() {
        var reply = new CompletableFuture<Reply>();
        var answer =
                cache.async()
                        .ask(
                                QUESTION,
                                question -> {
                                    callModel(question);
                                    return reply;
                                });
        waitUntil(() -> callCount.get() == 1);

        answer.cancel(true);

        waitForRelease();
        assertThat(reply).isCancelled();
    }

    @Test
    void streamIsStoredAndReplayed() {
        List<String> chunks = new ArrayList<>();
        cache.stream(
                QUESTION,
                DEFAULTS,
                (_, sink) -> {
                    List.of("one ", "two").forEach(sink);
                    return Reply.of("one two");
                },
                chunks::add);
        cache.async().stream(
                        PARAPHRASE,
                        DEFAULTS,
                        (_, _) -> CompletableFuture.completedFuture(Reply.of("other")),
                        chunks::add)
                .join();

        assertThat(chunks).containsExactly("one ", "two", "one two");
    }

    @Test
    void streamIsNotStoredIfModelSuppressesSinkException() {
        cache.stream(
                QUESTION,
                DEFAULTS,
                (_, sink) -> {
                    assertThatThrownBy(() -> sink.accept("one ")).hasMessage("the reader has gone");
                    return Reply.of("one ");
                },
                _ -> {
                    throw new IllegalStateException("the reader has gone");
                });
        waitForRelease();
    }

    @Test
    void slowModelKeepsLease() {
        try (Miss miss = (Miss) cache.lookUp(QUESTION, DEFAULTS, null)) {
            var waiter =
                    cache.async()
                            .ask(
                                    PARAPHRASE,
                                    question ->
                                            CompletableFuture.completedFuture(callModel(question)));
            Polling.sleepMillis(2 * LeaseRenewer.LEASE_MILLIS);
            miss.store(Reply.of("slow"));

            assertThat(waiter.join().text()).isEqualTo("slow");
        }
    }

    @Test
    void leaseOfDisconnectedHolderPassesToWaiter() throws IOException {
        server.execute("SEMCACHE.CONFIG", KEY, "lease", 3_600_000);
        var proxy = new TcpProxy(server.port);
        try (var holder = Driver.LETTUCE.connect(proxy.getPort(), Duration.ofSeconds(10))) {
            try (proxy) {
                holder.newCache(KEY).build().lookUp(QUESTION, DEFAULTS, null);
                waitForLeaseCount(1);
            }

            assertThat(ask(QUESTION, DEFAULTS).reason()).isEqualTo("no-match");
        }
    }

    @Test
    void waiterCallsModelAfterWaitTimeout() {
        try (var _ = (Miss) cache.lookUp(QUESTION, DEFAULTS, null)) {
            cache = session.newCache(KEY).leaseWaitTimeout(Duration.ofMillis(50)).build();

            assertThat(ask(QUESTION, DEFAULTS).reason()).isEqualTo("busy");
        }
    }

    @Test
    void waitersStopQueueingIfHoldersStoreNothing() {
        var answers =
                IntStream.range(0, 50)
                        .mapToObj(_ ->
                                cache.async()
                                        .ask(
                                                QUESTION,
                                                _ ->
                                                        CompletableFuture.supplyAsync(
                                                                () -> Reply.uncached("tool call"),
                                                                CompletableFuture.delayedExecutor(
                                                                        300,
                                                                        TimeUnit.MILLISECONDS))))
                        .toList();

        assertThat(answers)
                .extracting(CompletableFuture::join)
                .extracting(Answer::reason)
                .contains("busy");
    }

    @Test
    void answerThatPredatesInvalidationIsNotStored() {
        Answer answer =
                cache.ask(
                        QUESTION,
                        DEFAULTS.tags("promo"),
                        question -> {
                            cache.invalidate(Selector.create().tags("promo"));
                            return callModel(question);
                        });

        assertThat(answer).extracting(Answer::text, Answer::id).containsExactly("answer 1", 0L);
        assertThat(cache.get(QUESTION)).isEmpty();
    }

    @Test
    void hitNearExpiryRefreshesStoredQuestion() {
        server.execute("SEMCACHE.CONFIG", KEY, "refresh-ahead", 0.99, "ttl", 100);
        ask(QUESTION, DEFAULTS);

        waitUntil(() ->
                cache.ask(PARAPHRASE, question -> Reply.of("new: " + question))
                        .text()
                        .equals("new: " + QUESTION));
        assertThat(server.scanField(KEY, "question")).containsExactly(QUESTION);
    }
}
