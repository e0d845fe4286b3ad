package semcache;

import static java.util.Objects.requireNonNull;

import org.jspecify.annotations.Nullable;

import java.math.BigDecimal;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** Reads and changes the settings of a cache, or of one partition. */
final class Configurator {
    private final Keyspace keyspace;
    private final PartitionSettings settings;
    private final PartitionRegistry registry;
    private final PartitionJoiner joiner;

    Configurator(
            Keyspace keyspace,
            PartitionSettings settings,
            PartitionRegistry registry,
            PartitionJoiner joiner) {
        this.keyspace = keyspace;
        this.settings = settings;
        this.registry = registry;
        this.joiner = joiner;
    }

    /** A null {@code partition} stands for the whole cache. */
    Map<String, String> fetchSettings(@Nullable RemoteCache partition) {
        RemoteCache remote = joinOrGetTemplate(partition);
        return Collections.unmodifiableMap(
                Replies.parseMap(remote.execute("SEMCACHE.CONFIG", new Arguments())));
    }

    /** A null {@code partition} stands for the whole cache. */
    void changeSettings(@Nullable RemoteCache partition, Map<String, ?> changes) {
        Map<String, String> encoded = encodeSettings(changes);
        RemoteCache remote = joinOrGetTemplate(partition);
        if (keyspace.isPartitioned()) {
            settings.storeSettings(partition, encoded);
            settings.applySettings(
                    partition == null ? registry.listCaches() : List.of(partition), true);
        } else {
            remote.execute("SEMCACHE.CONFIG", new Arguments().addPairs(encoded));
        }
    }

    private RemoteCache joinOrGetTemplate(@Nullable RemoteCache partition) {
        if (partition == null) {
            return keyspace.getTemplate();
        }
        joiner.joinPartition(partition);
        return partition;
    }

    private static Map<String, String> encodeSettings(Map<String, ?> changes) {
        if (changes.isEmpty()) {
            throw new IllegalArgumentException("settings is empty, expected at least one name");
        }
        Map<String, String> encoded = new LinkedHashMap<>();
        changes.forEach((name, value) ->
                encoded.put(
                        name.toLowerCase(Locale.ROOT).replace('_', '-'),
                        encodeValue(requireNonNull(value, name))));
        return encoded;
    }

    private static String encodeValue(Object value) {
        return switch (value) {
            case Boolean flag -> flag ? "yes" : "no";
            case Number number ->
                    new BigDecimal(number.toString()).stripTrailingZeros().toPlainString();
            default -> value.toString();
        };
    }
}
