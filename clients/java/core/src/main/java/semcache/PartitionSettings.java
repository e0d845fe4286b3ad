package semcache;

import org.jspecify.annotations.Nullable;

import semcache.transport.Command;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Stores the settings of a partitioned cache in its hashes, and applies them to its keys. */
final class PartitionSettings {
    private static final String DEFAULT_VALUE = "default";
    private static final int MAX_APPLY_ROUNDS = 10;

    private final Keyspace keyspace;
    private final BatchExecutor batches;

    PartitionSettings(Keyspace keyspace) {
        this.keyspace = keyspace;
        batches = keyspace.client.batches;
    }

    /** A null {@code partition} stands for all. */
    void storeSettings(@Nullable RemoteCache partition, Map<String, String> settings) {
        // CONFIG goes first, as an invalid value in the hash would fail every join.
        batches.writeConfirmed(
                buildConfig(partition != null ? partition : keyspace.getTemplate(), settings));
        batches.writeConfirmed(
                new Arguments().add(getHashKey(partition)).addPairs(settings).toCommand("HSET"));
    }

    /** Reads the settings again afterwards, as its CONFIG may have undone a concurrent change. */
    void applySettings(List<RemoteCache> partitions, boolean isConfirmed) {
        Map<RemoteCache, SemCacheException> errors = new HashMap<>();
        Map<RemoteCache, Map<String, String>> applied = new HashMap<>();
        for (int round = 0; round < MAX_APPLY_ROUNDS; round++) {
            var changed = fetchSettings(partitions, errors);
            changed.entrySet()
                    .removeIf(entry -> entry.getValue().equals(applied.get(entry.getKey())));
            if (changed.isEmpty()) {
                Replies.requireAllSucceeded(partitions, errors);
                return;
            }
            applied.putAll(changed);
            sendConfig(changed, isConfirmed, errors);
        }
        throw new SemCacheException(
                "the settings changed " + MAX_APPLY_ROUNDS + " times while they were being applied",
                false,
                null);
    }

    /** The module deletes an empty key only if it overrides no setting. */
    void resetSettings(List<RemoteCache> partitions) {
        Map<RemoteCache, SemCacheException> errors = new HashMap<>();
        var settings = fetchSettings(partitions, errors);
        settings.values().forEach(values -> values.replaceAll((_, _) -> DEFAULT_VALUE));
        sendConfig(settings, false, errors);
        Replies.requireAllSucceeded(partitions, errors);
    }

    private void sendConfig(
            Map<RemoteCache, Map<String, String>> settings,
            boolean isConfirmed,
            Map<RemoteCache, SemCacheException> errors) {
        List<RemoteCache> partitions = List.copyOf(settings.keySet());
        List<Command> commands =
                partitions.stream()
                        .map(remote -> buildConfig(remote, settings.get(remote)))
                        .toList();
        var replies =
                isConfirmed ? batches.executeConfirmed(commands) : batches.executeAll(commands);
        for (int index = 0; index < partitions.size(); index++) {
            if (replies.get(index) instanceof SemCacheException error) {
                errors.put(partitions.get(index), error);
            }
        }
    }

    /**
     * Omits a partition that has no settings or has failed, and adds failures to {@code errors}.
     */
    private Map<RemoteCache, Map<String, String>> fetchSettings(
            List<RemoteCache> partitions, Map<RemoteCache, SemCacheException> errors) {
        var remaining = partitions.stream().filter(remote -> !errors.containsKey(remote)).toList();
        List<Command> commands = new ArrayList<>();
        remaining.forEach(partition -> commands.add(buildRead(partition)));
        commands.add(buildRead(null));
        var replies = batches.executeAll(commands);
        Map<String, String> common = Replies.parseMap(replies.getLast());
        Map<RemoteCache, Map<String, String>> settings = new HashMap<>();
        for (int index = 0; index < remaining.size(); index++) {
            if (replies.get(index) instanceof SemCacheException error) {
                errors.put(remaining.get(index), error);
                continue;
            }
            Map<String, String> merged = new LinkedHashMap<>(common);
            Replies.parseMap(replies.get(index))
                    .forEach((name, value) ->
                            merged.merge(name, value, PartitionSettings::selectValue));
            if (!merged.isEmpty()) {
                settings.put(remaining.get(index), merged);
            }
        }
        return settings;
    }

    private static String selectValue(String common, String own) {
        return own.equalsIgnoreCase(DEFAULT_VALUE) ? common : own;
    }

    private Command buildRead(@Nullable RemoteCache partition) {
        return new Arguments().add(getHashKey(partition)).toCommand("HGETALL");
    }

    private static Command buildConfig(RemoteCache remote, Map<String, String> settings) {
        return remote.buildCommand("SEMCACHE.CONFIG", new Arguments().addPairs(settings));
    }

    private String getHashKey(@Nullable RemoteCache partition) {
        String suffix = partition == null ? "" : ":" + keyspace.getPartitionId(partition);
        return keyspace.name + "::settings" + suffix;
    }
}
