package semcache;

import org.jspecify.annotations.Nullable;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/** Removes entries from one key or from every partition. It throws only after it has tried all. */
final class Invalidator {
    private static final String COMMAND = "SEMCACHE.INVALIDATE";

    private final Keyspace keyspace;
    private final PartitionRegistry registry;
    private final LocalTier localTier;
    private final QuestionEmbedder embedder;
    private final boolean isConfirmed;

    Invalidator(
            PartitionRegistry registry,
            LocalTier localTier,
            QuestionEmbedder embedder,
            boolean readsReplicas) {
        this.registry = registry;
        this.localTier = localTier;
        this.embedder = embedder;
        keyspace = localTier.keyspace;
        isConfirmed = readsReplicas || keyspace.isPartitioned();
    }

    long invalidateEntries(Selector selector, CacheOptions defaults) {
        Arguments byText = selector.buildArguments(defaults);
        RemoteCache named = keyspace.findCache(defaults.overrideWith(selector.options));
        if (named == null && selector.hasIds()) {
            throw new IllegalArgumentException(
                    "an id is unique only within a partition: add scope(\"%s\", tenant)"
                            .formatted(keyspace.partitionBy));
        }
        var operation = new Operation(named);
        operation.sendInvalidate(_ -> byText);
        String question = selector.options.values.question;
        // This is a second command, so that a failure of the embedder cannot prevent the first.
        Embedding embedding = question == null ? Embedding.NONE : embedder.embedOrSkip(question);
        if (embedding.vector() != null) {
            operation.sendInvalidate(remote -> {
                Arguments byVector = selector.buildArguments(defaults).addVector(embedding);
                // A vector selects in exactly one scope, which in a partition has its tenant.
                return named != null
                        ? byVector
                        : byVector.add("SCOPE")
                                .add(keyspace.requirePartitionBy())
                                .add(keyspace.decodeTenant(remote));
            });
        }
        return operation.requireRemovedCount();
    }

    /** A null {@code partition} stands for the whole cache. */
    long clearEntries(@Nullable RemoteCache partition) {
        var operation = new Operation(partition);
        operation.sendInvalidate(_ -> new Arguments().add("ALL"));
        return operation.requireRemovedCount();
    }

    private final class Operation {
        private final @Nullable RemoteCache named;
        private final List<RemoteCache> caches;
        private final Map<RemoteCache, SemCacheException> errors = new HashMap<>();
        private long removedCount;

        Operation(@Nullable RemoteCache named) {
            this.named = named;
            caches = named != null ? List.of(named) : registry.listCaches();
        }

        void sendInvalidate(Function<RemoteCache, Arguments> buildArguments) {
            var reachable = caches.stream().filter(remote -> !errors.containsKey(remote)).toList();
            try {
                if (isConfirmed) {
                    sendConfirmed(reachable, buildArguments);
                } else {
                    RemoteCache remote = reachable.getFirst();
                    removedCount += (Long) remote.execute(COMMAND, buildArguments.apply(remote));
                }
            } finally {
                // The channel's message can arrive after this caller's next lookup.
                localTier.removeEntries(named);
            }
        }

        private void sendConfirmed(
                List<RemoteCache> targets, Function<RemoteCache, Arguments> buildArguments) {
            var commands =
                    targets.stream()
                            .map(remote ->
                                    remote.buildCommand(COMMAND, buildArguments.apply(remote)))
                            .toList();
            var replies = keyspace.client.batches.executeConfirmed(commands);
            for (int index = 0; index < targets.size(); index++) {
                if (replies.get(index) instanceof SemCacheException error) {
                    errors.put(targets.get(index), error);
                } else {
                    removedCount += (Long) replies.get(index);
                }
            }
        }

        long requireRemovedCount() {
            Replies.requireAllSucceeded(caches, errors);
            return removedCount;
        }
    }
}
