package semcache.testkit;

import static java.nio.charset.StandardCharsets.UTF_8;

import redis.clients.jedis.DefaultJedisClientConfig;
import redis.clients.jedis.Jedis;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/** A temporary server with the module, from $SEMCACHE_SERVER and $SEMCACHE_MODULE. */
public final class RedisServer implements AutoCloseable {
    public static final String HOST = "127.0.0.1";

    private static final Path PROGRAM =
            ChildProcess.resolvePath("SEMCACHE_SERVER", ".local/redis8/bin/redis-server");
    private static final Path MODULE =
            ChildProcess.resolvePath(
                    "SEMCACHE_MODULE", "target/release/" + System.mapLibraryName("semcache"));
    private static final int COMMAND_TIMEOUT_MILLIS = 60_000;

    public final int port = ChildProcess.findFreePort();

    private final List<Object> command = new ArrayList<>();
    private final String config;
    private ChildProcess process;

    private RedisServer(String config, List<?> options) {
        this.config = config;
        command.addAll(List.of(PROGRAM, "server.conf", "--bind", HOST, "--port", port));
        command.addAll(options);
        restart();
    }

    public static RedisServer start(Object... options) {
        return new RedisServer(
                "save \"\"\nrepl-diskless-sync-delay 0\nloadmodule \"" + MODULE + "\"\n",
                List.of(options));
    }

    /** Starts a Sentinel that monitors {@code primary} under the name "primary". */
    public static RedisServer startSentinel(RedisServer primary) {
        String config =
                "sentinel monitor primary %s %d 1\nsentinel down-after-milliseconds primary 2000\nsentinel failover-timeout primary 3000\n";
        return new RedisServer(config.formatted(HOST, primary.port), List.of("--sentinel"));
    }

    /** Starts the server, with no data, after {@link #close}. */
    public void restart() {
        process = new ChildProcess(command, Map.of("server.conf", config));
        process.waitForOutput(command.contains("--sentinel") ? "+monitor" : "Ready to accept");
    }

    public String getUrl() {
        return "redis://" + HOST + ":" + port;
    }

    /** Runs a command on a new RESP2 connection, and decodes the strings in its reply. */
    public Object execute(String name, Object... arguments) {
        var settings =
                DefaultJedisClientConfig.builder()
                        .resp2()
                        .timeoutMillis(COMMAND_TIMEOUT_MILLIS)
                        .build();
        try (var jedis = new Jedis(HOST, port, settings)) {
            String[] words = Arrays.stream(arguments).map(Object::toString).toArray(String[]::new);
            if (command.contains("--cluster-enabled")) {
                // This lets a replica answer for its primary's slots.
                jedis.readonly();
            }
            return decodeReply(jedis.sendCommand(() -> name.getBytes(UTF_8), words));
        }
    }

    /** Returns a counter of SEMCACHE.INFO. */
    public long getCounter(String key, String name) {
        return (Long) getField(execute("SEMCACHE.INFO", key), name);
    }

    /** Returns one field of each entry, including the private ones. */
    public List<Object> scanField(String key, String name) {
        List<?> page = (List<?>) execute("SEMCACHE.SCAN", key, 0, "PRIVATE");
        return ((List<?>) page.get(1)).stream().map(entry -> getField(entry, name)).toList();
    }

    private static Object getField(Object map, String name) {
        List<?> items = (List<?>) map;
        return items.get(
                IntStream.range(0, items.size() / 2)
                                        .filter(index -> items.get(2 * index).equals(name))
                                        .findFirst()
                                        .orElseThrow()
                                * 2
                        + 1);
    }

    private static Object decodeReply(Object reply) {
        return switch (reply) {
            case byte[] bytes -> new String(bytes, UTF_8);
            case List<?> items -> items.stream().map(RedisServer::decodeReply).toList();
            case null, default -> reply;
        };
    }

    /** Kills the server. */
    @Override
    public void close() {
        process.close();
    }
}
