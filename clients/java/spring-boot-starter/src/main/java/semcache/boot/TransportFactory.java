package semcache.boot;

import io.lettuce.core.AbstractRedisClient;
import io.lettuce.core.RedisClient;
import io.lettuce.core.cluster.RedisClusterClient;

import org.springframework.context.ApplicationContext;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.util.ClassUtils;

import redis.clients.jedis.UnifiedJedis;

import semcache.transport.JedisTransport;
import semcache.transport.LettuceTransport;
import semcache.transport.Transport;

import java.util.Objects;
import java.util.Optional;

/** Connects to {@code semcache.url}, or else to the Redis that the application already uses. */
final class TransportFactory {
    private static final String DEFAULT_URL = "redis://localhost:6379";

    private TransportFactory() {}

    static Transport createTransport(SemCacheProperties properties, ApplicationContext context) {
        if (properties.url() == null) {
            Optional<Transport> existing = findApplicationTransport(context);
            if (existing.isPresent()) {
                return existing.get();
            }
        }
        String url = Objects.requireNonNullElse(properties.url(), DEFAULT_URL);
        return properties.cluster()
                ? LettuceTransport.createCluster(url)
                : LettuceTransport.create(url);
    }

    private static Optional<Transport> findApplicationTransport(ApplicationContext context) {
        ClassLoader loader = context.getClassLoader();
        return findBean(context, AbstractRedisClient.class)
                .map(TransportFactory::adaptLettuce)
                .or(() ->
                        ClassUtils.isPresent("redis.clients.jedis.UnifiedJedis", loader)
                                ? JedisSupport.findTransport(context)
                                : Optional.empty())
                .or(() ->
                        ClassUtils.isPresent(
                                        "org.springframework.data.redis.connection.RedisConnectionFactory",
                                        loader)
                                ? SpringDataSupport.findTransport(context)
                                : Optional.empty());
    }

    private static <T> Optional<T> findBean(ApplicationContext context, Class<T> type) {
        return Optional.ofNullable(context.getBeanProvider(type).getIfAvailable());
    }

    private static Transport adaptLettuce(AbstractRedisClient client) {
        return client instanceof RedisClusterClient cluster
                ? LettuceTransport.from(cluster)
                : LettuceTransport.from((RedisClient) client);
    }

    /** Loaded only if Jedis is present. */
    private static final class JedisSupport {
        static Optional<Transport> findTransport(ApplicationContext context) {
            return findBean(context, UnifiedJedis.class).map(JedisTransport::from);
        }
    }

    /** Loaded only if Spring Data Redis is present. */
    private static final class SpringDataSupport {
        static Optional<Transport> findTransport(ApplicationContext context) {
            return findBean(context, RedisConnectionFactory.class)
                    .map(factory -> {
                        if (factory instanceof LettuceConnectionFactory lettuce) {
                            return adaptLettuce(lettuce.getRequiredNativeClient());
                        }
                        throw new IllegalStateException(
                                "semcache cannot use a "
                                        + factory.getClass().getSimpleName()
                                        + ": set semcache.url, or define a Jedis client as a bean");
                    });
        }
    }
}
