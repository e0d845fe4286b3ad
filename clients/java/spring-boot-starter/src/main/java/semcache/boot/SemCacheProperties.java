package semcache.boot;

import org.jspecify.annotations.Nullable;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;
import org.springframework.boot.convert.DurationUnit;

import semcache.CacheOptions;
import semcache.Fallback;
import semcache.Mode;

import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Map;

/**
 * The {@code semcache.*} properties.
 *
 * @param enabled Whether to create the cache and add its advisor to each ChatClient.Builder.
 * @param name Redis key of the cache. The default is semcache:, followed by
 *     spring.application.name.
 * @param url Redis URL. The default is the application's Redis client, or else localhost.
 * @param cluster Whether the URL names nodes of a Redis Cluster.
 * @param partitionBy Scope pair, such as tenant, each value of which gets its own Redis key.
 * @param readFromReplicas Whether lookups also go to replicas, which can lag by up to 3 seconds.
 * @param timeout Timeout of one Redis command.
 * @param embedTimeout Timeout of the embedding model.
 * @param leaseWaitTimeout How long a request waits for the model call of another.
 * @param embedderName Name that is sent with each vector. The default is the embedding model's.
 * @param localSize Number of hot answers that are kept in process memory.
 * @param scope Scope pairs of every request.
 * @param tags Tags of every entry.
 * @param ttl Lifetime of an entry. The default is the cache's ttl setting.
 * @param threshold Minimum cosine similarity of a semantic hit. The default is the cache's.
 * @param mode Rollout mode.
 * @param fallback Wider scopes that a lookup reads after a miss.
 * @param promptVersion Replaces the system prompt and the retrieved text in the key.
 * @param historyFallback Whether a self-contained later question can hit first-turn answers.
 * @param documentTags Whether the ids of the retrieved documents become tags.
 * @param documentGroup Whether the id of the first retrieved document becomes the answer group.
 */
@ConfigurationProperties("semcache")
public record SemCacheProperties(
        @DefaultValue("true") boolean enabled,
        @Nullable String name,
        @Nullable String url,
        boolean cluster,
        @Nullable String partitionBy,
        boolean readFromReplicas,
        @DefaultValue("1s") Duration timeout,
        @DefaultValue("2s") Duration embedTimeout,
        @DefaultValue("60s") Duration leaseWaitTimeout,
        @Nullable String embedderName,
        @DefaultValue("1024") int localSize,
        @DefaultValue Map<String, String> scope,
        @DefaultValue List<String> tags,
        @DurationUnit(ChronoUnit.SECONDS) @Nullable Duration ttl,
        @Nullable Double threshold,
        @DefaultValue("normal") Mode mode,
        @DefaultValue("none") Fallback fallback,
        @Nullable String promptVersion,
        boolean historyFallback,
        boolean documentTags,
        boolean documentGroup) {

    CacheOptions buildCacheDefaults() {
        var options =
                CacheOptions.create()
                        .tags(tags.toArray(String[]::new))
                        .mode(mode)
                        .fallback(fallback);
        for (var pair : scope.entrySet()) {
            options = options.scope(pair.getKey(), pair.getValue());
        }
        options = ttl == null ? options : options.ttl(ttl);
        return threshold == null ? options : options.threshold(threshold);
    }

    CacheOptions buildChatDefaults() {
        var options =
                CacheOptions.create()
                        .historyFallback(historyFallback)
                        .documentTags(documentTags)
                        .documentGroup(documentGroup);
        return promptVersion == null ? options : options.promptVersion(promptVersion);
    }
}
