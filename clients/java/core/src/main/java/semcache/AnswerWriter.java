package semcache;

import static java.nio.charset.StandardCharsets.UTF_8;

import org.jspecify.annotations.Nullable;

import java.time.Duration;
import java.util.concurrent.CancellationException;
import java.util.concurrent.locks.LockSupport;

/** Stores answers with PUT. */
final class AnswerWriter {
    private static final int MAX_RETRIES = 5;
    private static final Duration RETRY_DELAY = Duration.ofMillis(500);

    /**
     * The parameters of a PUT that are known before the model's reply.
     *
     * @param storeDeadline the result of {@link PartitionJoiner#joinPartition}
     */
    record Target(
            RemoteCache remote,
            String question,
            CacheOptions options,
            Embedding embedding,
            byte[] ticket,
            long storeDeadline) {}

    private final LocalTier localTier;

    AnswerWriter(LocalTier localTier) {
        this.localTier = localTier;
    }

    /**
     * Returns the entry's id, or 0. During an outage it retries in the background, as the ticket
     * keeps a late PUT from storing a stale answer.
     */
    long storeOrRetry(Target target, Reply reply, Runnable releaseLease) {
        if (System.nanoTime() - target.storeDeadline > 0) {
            SemCacheClient.LOGGER.log(
                    System.Logger.Level.WARNING,
                    "an answer was not stored, as its partition may have been pruned since the lookup");
            releaseLease.run();
            return 0;
        }
        try {
            if (target.remote.breaker.allowsRequest()) {
                return storeReply(target, reply, false);
            }
        } catch (SemCacheException error) {
            if (!error.isOutage()) {
                releaseLease.run();
                return 0;
            }
        } catch (CancellationException _) {
            // The answer is complete, so it is stored although its caller has gone.
        }
        target.remote.client.runOnVirtualThread(() -> retryStore(target, reply));
        return 0;
    }

    private void retryStore(Target target, Reply reply) {
        for (int retryCount = 0; retryCount < MAX_RETRIES; retryCount++) {
            try {
                storeReply(target, reply, false);
                return;
            } catch (SemCacheException error) {
                if (!error.isOutage() || target.remote.client.workers.isShutdown()) {
                    return;
                }
            } catch (CancellationException _) {
                return;
            }
            LockSupport.parkNanos(RETRY_DELAY.toNanos());
        }
    }

    /** Returns the entry's id, or 0 if the module declines the answer. */
    long storeReply(Target target, Reply reply, boolean isPinned) {
        var values = target.options.values;
        Response response = null;
        if (reply.isGeneral() && values.user != null && values.fallback == Fallback.USER) {
            // Never SHARED: a user's answer must pass the personal check to reach other users.
            response =
                    sendPut(target, buildArguments(target, reply, null).addFlag("PIN", isPinned));
        }
        if (response == null || response.reason.equals("personal")) {
            response =
                    sendPut(
                            target,
                            buildArguments(target, reply, values.user)
                                    .addFlag("PIN", isPinned)
                                    .addFlag("SHARED", Boolean.TRUE.equals(values.isShared)));
        }
        if (target.options.getMode() == Mode.REFRESH) {
            // The channel's message can arrive after this caller's next lookup.
            localTier.removeEntries(target.remote);
        }
        return response.id;
    }

    private static Response sendPut(Target target, Arguments arguments) {
        return new Response(target.remote.execute("SEMCACHE.PUT", arguments.add("WITHINFO")));
    }

    private static Arguments buildArguments(Target target, Reply reply, @Nullable String user) {
        var values = target.options.values;
        return new Arguments()
                .add(target.question)
                .add(reply.text().getBytes(UTF_8))
                .addVector(target.embedding)
                .addScope(values.scope, user)
                .addRepeated("TAG", CacheOptions.concatenate(values.tags, reply.tags()))
                .addOption("GROUP", reply.group() != null ? reply.group() : values.group)
                .addOption(
                        "TTL",
                        values.ttl == null ? null : values.ttl.plusNanos(999_999_999).toSeconds())
                .addOption("COST", reply.cost() > 0 ? reply.cost() : null)
                .add("TICKET")
                .add(target.ticket);
    }
}
