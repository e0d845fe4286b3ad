package semcache.testkit;

import java.util.ArrayList;
import java.util.List;

/** A temporary Cluster of three primaries. The first has one replica, and the key {@link #KEY}. */
public final class RedisCluster implements AutoCloseable {
    /** Its slot is 3300. */
    public static final String KEY = "{b}:answers";

    private static final int SLOT_COUNT = 16384;
    private static final int PRIMARY_COUNT = 3;

    /** The primaries, and then the replica. */
    public final List<RedisServer> nodes = new ArrayList<>();

    public RedisCluster() {
        List<Integer> busPorts = new ArrayList<>();
        for (int index = 0; index <= PRIMARY_COUNT; index++) {
            busPorts.add(ChildProcess.findFreePort());
            var node =
                    RedisServer.start(
                            "--cluster-enabled",
                            "yes",
                            "--cluster-port",
                            busPorts.getLast(),
                            "--cluster-node-timeout",
                            2000,
                            "--cluster-replica-validity-factor",
                            0);
            nodes.add(node);
            node.execute("CLUSTER", "SET-CONFIG-EPOCH", index + 1);
            if (index < PRIMARY_COUNT) {
                node.execute(
                        "CLUSTER",
                        "ADDSLOTSRANGE",
                        SLOT_COUNT * index / PRIMARY_COUNT,
                        SLOT_COUNT * (index + 1) / PRIMARY_COUNT - 1);
            }
            node.execute(
                    "CLUSTER",
                    "MEET",
                    RedisServer.HOST,
                    nodes.getFirst().port,
                    busPorts.getFirst());
        }
        Object primaryId = nodes.getFirst().execute("CLUSTER", "MYID");
        Polling.waitUntil(
                () -> nodes.getLast().execute("CLUSTER", "REPLICATE", primaryId).equals("OK"));
        Polling.waitUntil(() ->
                nodes.getLast()
                        .execute("INFO", "replication")
                        .toString()
                        .contains("master_link_status:up"));
        for (RedisServer node : nodes) {
            Polling.waitUntil(() ->
                    node.execute("CLUSTER", "INFO").toString().contains("cluster_state:ok")
                            && node.execute("CLUSTER", "NODES").toString().contains("slave"));
        }
    }

    /** Keeps a node from being marked as failed because a loaded machine has delayed it. */
    public void disableFailover() {
        nodes.forEach(node -> node.execute("CONFIG", "SET", "cluster-node-timeout", 600_000));
    }

    @Override
    public void close() {
        nodes.forEach(RedisServer::close);
    }
}
