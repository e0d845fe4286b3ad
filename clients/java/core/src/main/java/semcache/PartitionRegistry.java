package semcache;

import org.jspecify.annotations.Nullable;

import semcache.transport.Command;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** The sorted set that lists a cache's partitions, each scored by the time of its last join. */
final class PartitionRegistry {
    private static final Duration PRUNE_IDLE_TIME = Duration.ofHours(1);
    private static final int PRUNE_BATCH_SIZE = 100;

    private final Keyspace keyspace;
    private final PartitionSettings settings;
    private final BatchExecutor batches;
    private final byte[] key;

    PartitionRegistry(Keyspace keyspace, PartitionSettings settings) {
        this.keyspace = keyspace;
        this.settings = settings;
        batches = keyspace.client.batches;
        key = Arguments.encodeText(keyspace.name + "::partitions");
    }

    /** Returns the partitions, or the only key of a cache that has none. */
    List<RemoteCache> listCaches() {
        // Not ZSCAN, whose cursor is invalid after a failover or a resharding.
        return keyspace.isPartitioned()
                ? fetchPartitions(0, -1)
                : List.of(keyspace.requireCache(CacheOptions.create()));
    }

    /** Makes invalidations and settings reach {@code partition}. */
    void registerPartition(RemoteCache partition) {
        setScores(List.of(partition), fetchTimeMillis(), "GT");
        settings.applySettings(List.of(partition), false);
    }

    /** Removes idle, empty partitions. A concurrent join raises a score above the removed range. */
    void prunePartitions() {
        long nowMillis = fetchTimeMillis();
        long idleSince = nowMillis - PRUNE_IDLE_TIME.toMillis();
        List<?> oldest =
                fetchRange(
                        "-inf", idleSince, "BYSCORE", "LIMIT", 0, PRUNE_BATCH_SIZE, "WITHSCORES");
        if (oldest.isEmpty()) {
            return;
        }
        // RESP3 nests each member with its score.
        Object last = oldest.getLast();
        long maxScore = Replies.parseLong(last instanceof List<?> pair ? pair.getLast() : last);
        List<RemoteCache> candidates = fetchPartitions("-inf", maxScore, "BYSCORE");
        var infos =
                batches.executeAll(candidates.stream().map(PartitionRegistry::buildInfo).toList());
        List<RemoteCache> used = new ArrayList<>();
        List<RemoteCache> empty = new ArrayList<>();
        for (int index = 0; index < candidates.size(); index++) {
            (isEmpty(infos.get(index)) ? empty : used).add(candidates.get(index));
        }
        if (!used.isEmpty()) {
            setScores(used, nowMillis, "XX", "GT");
        }
        try {
            settings.resetSettings(empty);
            batches.executeOnPrimary(key, buildCommand("ZREMRANGEBYSCORE", "-inf", maxScore));
        } finally {
            settings.applySettings(filterRegistered(empty), false);
        }
    }

    private static Command buildInfo(RemoteCache partition) {
        return partition.buildCommand("SEMCACHE.INFO", new Arguments());
    }

    private static boolean isEmpty(@Nullable Object infoReply) {
        Map<String, String> info = Replies.parseMap(infoReply);
        return "0".equals(info.get("entries")) && "0".equals(info.get("leases"));
    }

    private List<RemoteCache> filterRegistered(List<RemoteCache> partitions) {
        var scores =
                batches.executeAll(
                        partitions.stream()
                                .map(remote ->
                                        buildCommand("ZSCORE", keyspace.getPartitionId(remote)))
                                .toList());
        List<RemoteCache> registered = new ArrayList<>();
        for (int index = 0; index < partitions.size(); index++) {
            // After an error, to apply the settings is the safe choice.
            if (scores.get(index) != null) {
                registered.add(partitions.get(index));
            }
        }
        return registered;
    }

    private List<RemoteCache> fetchPartitions(Object... range) {
        return fetchRange(range).stream()
                .map(Replies::parseText)
                .map(keyspace::getPartition)
                .toList();
    }

    private List<?> fetchRange(Object... range) {
        return Replies.parseList(batches.executeOnPrimary(key, buildCommand("ZRANGE", range)));
    }

    private void setScores(List<RemoteCache> partitions, long score, String... flags) {
        List<Object> words = new ArrayList<>(List.of(flags));
        partitions.forEach(remote -> words.addAll(List.of(score, keyspace.getPartitionId(remote))));
        batches.writeConfirmed(buildCommand("ZADD", words.toArray()));
    }

    /** The server's time, so that a client with a wrong clock cannot prune a partition in use. */
    private long fetchTimeMillis() {
        List<?> time =
                Replies.parseList(batches.executeOnPrimary(key, new Arguments().toCommand("TIME")));
        return Replies.parseLong(time.get(0)) * 1000 + Replies.parseLong(time.get(1)) / 1000;
    }

    private Command buildCommand(String name, Object... words) {
        var arguments = new Arguments().add(key);
        for (Object word : words) {
            arguments.add(word.toString());
        }
        return arguments.toCommand(name);
    }
}
