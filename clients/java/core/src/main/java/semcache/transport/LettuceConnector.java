package semcache.transport;

import io.lettuce.core.AbstractRedisClient;
import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisURI;
import io.lettuce.core.api.StatefulRedisConnection;
import io.lettuce.core.cluster.RedisClusterClient;
import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.pubsub.StatefulRedisPubSubConnection;

/** Connects to single nodes, with the threads, options and credentials of a Lettuce client. */
final class LettuceConnector {
    private final AbstractRedisClient source;
    private final RedisClient client;

    LettuceConnector(AbstractRedisClient source) {
        this.source = source;
        if (source instanceof RedisClient standalone) {
            client = standalone;
        } else {
            client = RedisClient.create(source.getResources());
            client.setOptions(source.getOptions());
        }
    }

    StatefulRedisConnection<byte[], byte[]> connectNode(Object node) {
        return node instanceof Address address
                ? client.connect(ByteArrayCodec.INSTANCE, buildUri(address))
                : client.connect(ByteArrayCodec.INSTANCE);
    }

    StatefulRedisPubSubConnection<byte[], byte[]> connectPubSub(Object node) {
        return node instanceof Address address
                ? client.connectPubSub(ByteArrayCodec.INSTANCE, buildUri(address))
                : client.connectPubSub(ByteArrayCodec.INSTANCE);
    }

    private RedisURI buildUri(Address address) {
        RedisURI settings =
                source instanceof RedisClusterClient cluster
                        ? cluster.getPartitions().getPartition(0).getUri()
                        : PrivateFields.readField(
                                client, RedisClient.class, "redisURI", RedisURI.class);
        return RedisURI.Builder.redis(address.host(), address.port())
                .withSsl(settings)
                .withAuthentication(settings)
                .withDatabase(settings.getDatabase())
                .build();
    }

    void close() {
        if (client != source) {
            client.shutdown();
        }
    }
}
