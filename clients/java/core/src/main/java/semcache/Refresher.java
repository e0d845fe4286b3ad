package semcache;

import org.jspecify.annotations.Nullable;

import java.util.OptionalLong;
import java.util.UUID;
import java.util.concurrent.Semaphore;

/** Regenerates entries that are near their expiry, in the background. */
final class Refresher {
    private static final int MAX_CONCURRENT_REFRESHES = 16;

    private final PartitionJoiner joiner;
    private final AnswerWriter writer;
    private final Semaphore permits = new Semaphore(MAX_CONCURRENT_REFRESHES);

    Refresher(PartitionJoiner joiner, AnswerWriter writer) {
        this.joiner = joiner;
        this.writer = writer;
    }

    /** Starts a refresh if {@code hit} has the lease for one, or says that one is due. */
    void refreshIfDue(
            RemoteCache remote,
            String question,
            CacheOptions options,
            Response hit,
            @Nullable ModelFunction<?> model) {
        if (!hit.hasRefreshLease && hit.refreshInMillis != 0) {
            return;
        }
        if (model != null && permits.tryAcquire()) {
            remote.client.runOnWorker(() -> refreshEntry(remote, question, options, hit, model));
        } else if (hit.hasRefreshLease) {
            startRenewing(remote, hit).release();
        }
    }

    private void refreshEntry(
            RemoteCache remote,
            String question,
            CacheOptions options,
            Response hit,
            ModelFunction<?> model) {
        try {
            Response offer =
                    hit.hasRefreshLease
                            ? hit
                            : remote.sendFetch(
                                    options.buildQuery(question, Embedding.NONE),
                                    UUID.randomUUID());
            OptionalLong storeDeadline =
                    offer.hasRefreshLease ? joiner.tryJoinPartition(remote) : OptionalLong.empty();
            if (storeDeadline.isPresent()) {
                // The new answer replaces this entry, so a general reply must not move to the
                // shared scope.
                var target =
                        new AnswerWriter.Target(
                                remote,
                                offer.question,
                                options.fallback(Fallback.NONE),
                                Embedding.NONE,
                                offer.ticket,
                                storeDeadline.getAsLong());
                new Miss(offer.question, "refresh", writer, target, startRenewing(remote, offer))
                        .generateAnswer(model);
            } else if (offer.hasRefreshLease || offer.status.equals("miss")) {
                startRenewing(remote, offer).release();
            }
        } catch (Exception error) {
            SemCacheClient.LOGGER.log(
                    System.Logger.Level.WARNING,
                    () ->
                            "a refresh failed, and the old answer is served until it expires: "
                                    + error);
        } finally {
            permits.release();
        }
    }

    private static LeaseRenewer.Lease startRenewing(RemoteCache remote, Response response) {
        return remote.client.leaseRenewer.startRenewing(remote, response.ticket);
    }
}
