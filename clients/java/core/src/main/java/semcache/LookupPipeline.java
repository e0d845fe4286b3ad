package semcache;

import org.jspecify.annotations.Nullable;

import java.time.Duration;
import java.util.OptionalLong;
import java.util.UUID;

/** The lookup of docs/client-flow.md: local tier, exact layer, embedder and lease. */
final class LookupPipeline {
    private final Keyspace keyspace;
    private final LocalTier localTier;
    private final PartitionJoiner joiner;
    private final QuestionEmbedder embedder;
    private final AnswerWriter writer;
    private final LeaseWaiter leaseWaiter;
    private final Refresher refresher;
    private final boolean readsReplicas;
    private final @Nullable CacheListener listener;

    LookupPipeline(
            LocalTier localTier,
            PartitionJoiner joiner,
            QuestionEmbedder embedder,
            AnswerWriter writer,
            Duration leaseWaitTimeout,
            boolean readsReplicas,
            @Nullable CacheListener listener) {
        this.localTier = localTier;
        this.joiner = joiner;
        this.embedder = embedder;
        this.writer = writer;
        this.readsReplicas = readsReplicas;
        this.listener = listener;
        keyspace = localTier.keyspace;
        leaseWaiter = new LeaseWaiter(leaseWaitTimeout);
        refresher = new Refresher(joiner, writer);
    }

    /** Checks the local tier, which never blocks. */
    @Nullable Answer findLocal(String question, CacheOptions options) {
        Mode mode = options.getMode();
        if (mode != Mode.NORMAL && mode != Mode.READ_ONLY) {
            return null;
        }
        long startedAt = System.nanoTime();
        Answer answer = localTier.findAnswer(question, options, startedAt);
        if (answer != null) {
            reportLookup(answer, startedAt);
        }
        return answer;
    }

    /** Runs the remaining stages. With {@code willStore}, a miss can hold a lease. */
    Lookup findRemote(
            String question,
            CacheOptions options,
            boolean willStore,
            @Nullable ModelFunction<?> refreshModel) {
        long startedAt = System.nanoTime();
        Lookup result;
        try {
            result =
                    options.getMode() == Mode.BYPASS
                            ? createUnstoredMiss(question, "bypass")
                            : new Request(question, options, willStore, refreshModel, startedAt)
                                    .findAnswer();
        } catch (SemCacheException _) {
            result = createUnstoredMiss(question, "fault");
        }
        reportLookup(result, startedAt);
        return result;
    }

    private Miss createUnstoredMiss(String question, String reason) {
        return new Miss(question, reason, writer, null, null);
    }

    private void reportLookup(Lookup result, long startedAt) {
        if (listener != null) {
            long durationNanos = System.nanoTime() - startedAt;
            switch (result) {
                case Answer hit -> listener.onHit(keyspace.name, hit.layer(), durationNanos);
                case Miss miss -> listener.onMiss(keyspace.name, miss.getReason(), durationNanos);
            }
        }
    }

    /** The state of one lookup in Redis. */
    private final class Request {
        private final String question;
        private final CacheOptions options;
        private final Mode mode;
        private final boolean willStore;
        private final @Nullable ModelFunction<?> refreshModel;
        private final long startedAt;
        private final RemoteCache remote;
        private final long startVersion;
        private final @Nullable Object primary;

        /** Null once the lookup has moved to the primary. */
        private ReplicaMonitor.@Nullable Replica replica;

        private Embedding embedding = Embedding.NONE;

        Request(
                String question,
                CacheOptions options,
                boolean willStore,
                @Nullable ModelFunction<?> refreshModel,
                long startedAt) {
            this.question = question;
            this.options = options;
            this.startedAt = startedAt;
            mode = options.getMode();
            this.willStore = willStore && mode != Mode.READ_ONLY;
            this.refreshModel = this.willStore ? refreshModel : null;
            remote = keyspace.requireCache(options);
            startVersion = localTier.getVersion(remote);
            primary = localTier.isEnabled || readsReplicas ? remote.locatePrimary() : null;
        }

        Lookup findAnswer() {
            if (!remote.breaker.allowsRequest()) {
                return createUnstoredMiss(question, "fault");
            }
            // The primary must count shadow lookups, and issue the ticket of a refresh.
            if (readsReplicas && primary != null && mode != Mode.SHADOW && mode != Mode.REFRESH) {
                replica = remote.client.replicaMonitor.chooseReplica(primary);
            }
            Response response = sendGet();
            return response.isHit() ? acceptHit(response) : continueAfterMiss(response);
        }

        private Lookup continueAfterMiss(Response firstMiss) {
            boolean isForced = mode == Mode.REFRESH;
            if (isForced ? willStore : firstMiss.reason.equals("no-vector")) {
                embedding = embedder.embedOrSkip(question);
            }
            boolean willFetch = mode == Mode.NORMAL && willStore;
            boolean canSearch = !isForced && embedding.vector() != null;
            // FETCH does the same search, but only on the primary and after the join.
            boolean searchesFirst = canSearch && (replica != null || !willFetch);
            Response response = searchesFirst ? sendGet() : firstMiss;
            if (response.isHit()) {
                return acceptHit(response);
            }
            if (!willStore) {
                return createUnstoredMiss(question, refineReason(response.reason));
            }
            OptionalLong storeDeadline = joiner.tryJoinPartition(remote);
            if (storeDeadline.isEmpty()) {
                response = canSearch && !searchesFirst ? sendGet() : response;
                return response.isHit()
                        ? acceptHit(response)
                        : createUnstoredMiss(question, "fault");
            }
            return willFetch
                    ? fetchAnswer(firstMiss, storeDeadline.getAsLong())
                    : createMiss(response.reason, response.ticket, null, storeDeadline.getAsLong());
        }

        private Response sendGet() {
            if (replica != null) {
                Response response =
                        remote.sendGetToReplica(
                                options.buildQuery(question, embedding),
                                replica.address(),
                                keyspace.getBreaker(replica.address()));
                if (response != null) {
                    return response;
                }
                replica = null;
            }
            return remote.sendGet(
                    options.buildQuery(question, embedding)
                            .addFlag("SHADOW", mode == Mode.SHADOW)
                            .addFlag("FORCE", mode == Mode.REFRESH));
        }

        private Lookup fetchAnswer(Response firstMiss, long storeDeadline) {
            replica = null;
            UUID holder = UUID.randomUUID();
            Response response =
                    leaseWaiter.fetchUntilReady(
                            new QueryKey(question, options),
                            () ->
                                    remote.sendFetch(
                                            options.buildQuery(question, embedding), holder));
            if (response.isHit()) {
                return acceptHit(response);
            }
            if (response.isBusy()) {
                return createMiss("busy", firstMiss.ticket, null, storeDeadline);
            }
            var lease = remote.client.leaseRenewer.startRenewing(remote, response.ticket);
            return createMiss(response.reason, response.ticket, lease, storeDeadline);
        }

        private Lookup acceptHit(Response hit) {
            if (mode == Mode.SHADOW) {
                return createUnstoredMiss(question, "shadow");
            }
            refresher.refreshIfDue(remote, question, options, hit, refreshModel);
            // No message reports that the narrower scope has gained its own answer.
            if (hit.isHot && !hit.isFromWiderScope && localTier.isEnabled && primary != null) {
                var origin =
                        new LocalTier.Origin(remote, primary, replica, startVersion, startedAt);
                remote.client
                        .invalidationListener
                        .ensureSubscribed(localTier, origin.getNode())
                        .addHit(new QueryKey(question, options), hit, origin);
            }
            return hit.toAnswer(hit.layer);
        }

        private Miss createMiss(
                String reason,
                byte[] ticket,
                LeaseRenewer.@Nullable Lease lease,
                long storeDeadline) {
            var target =
                    new AnswerWriter.Target(
                            remote, question, options, embedding, ticket, storeDeadline);
            return new Miss(question, refineReason(reason), writer, target, lease);
        }

        /** The module reports an exact-only question as no-vector, which is less specific. */
        private String refineReason(String reason) {
            String detail = reason.equals("no-vector") ? embedding.exactOnlyReason() : null;
            return detail != null ? detail : reason;
        }
    }
}
