package semcache;

import static java.util.Objects.requireNonNull;

import semcache.transport.Transport;

import java.time.Duration;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;

/**
 * The connections and threads that all caches on one Redis deployment share. Create one for the
 * application, and close it at shutdown.
 *
 * {@snippet :
 * var client = new SemCacheClient(LettuceTransport.create("redis://localhost:6379"));
 * SemCache cache = client.newCache("support").embedder(embedder).build();
 * }
 */
public final class SemCacheClient implements AutoCloseable {
    static final System.Logger LOGGER = System.getLogger("semcache");

    private static final Duration CLOSE_TIMEOUT = Duration.ofSeconds(5);

    /** The interval of lease renewals, hit reports and ROLE. */
    private static final long MAINTENANCE_INTERVAL_MILLIS = 500;

    final Transport transport;
    final Duration timeout;
    final LeaseRenewer leaseRenewer;
    final InvalidationListener invalidationListener;
    final NodePools pools;
    final BatchExecutor batches;
    final HitReporter hitReporter;
    final ReplicaMonitor replicaMonitor;

    /** Platform threads, as an embedder's native code would block the carriers of virtual ones. */
    final ExecutorService workers;

    /** For tasks that only send commands, whose number can grow with that of the partitions. */
    private final ExecutorService virtualThreads = Executors.newVirtualThreadPerTaskExecutor();

    private final ScheduledExecutorService scheduler;

    /** Creates a client with a timeout of one second. */
    public SemCacheClient(Transport transport) {
        this(transport, Duration.ofSeconds(1));
    }

    /** Creates a client that waits at most {@code timeout} for each Redis command. */
    public SemCacheClient(Transport transport, Duration timeout) {
        if (timeout.toMillis() < 1 || timeout.toMillis() > Integer.MAX_VALUE) {
            throw new IllegalArgumentException(
                    "timeout is " + timeout + ", expected 1 ms to 24 days");
        }
        this.transport = requireNonNull(transport, "transport");
        this.timeout = timeout;
        ThreadFactory threads =
                Thread.ofPlatform()
                        .daemon()
                        .inheritInheritableThreadLocals(false)
                        .name("semcache-", 0)
                        .factory();
        workers = Executors.newCachedThreadPool(threads);
        pools = new NodePools(transport, timeout);
        batches = new BatchExecutor(transport, pools, timeout);
        var sender = new BackgroundSender(batches, this::runOnVirtualThread);
        leaseRenewer = new LeaseRenewer(sender, this::runOnVirtualThread);
        hitReporter = new HitReporter(sender);
        replicaMonitor = new ReplicaMonitor(pools, this::runOnVirtualThread);
        invalidationListener = new InvalidationListener(transport, timeout, this::runOnWorker);
        scheduler = Executors.newSingleThreadScheduledExecutor(threads);
        scheduler.scheduleWithFixedDelay(
                this::runMaintenance,
                MAINTENANCE_INTERVAL_MILLIS,
                MAINTENANCE_INTERVAL_MILLIS,
                TimeUnit.MILLISECONDS);
    }

    private void runMaintenance() {
        leaseRenewer.renewLeases();
        hitReporter.sendPendingHits();
        replicaMonitor.pollPrimaries();
        runOnVirtualThread(pools::closeIdlePools);
    }

    /** Starts to build the cache that is stored under the Redis key {@code name}. */
    public SemCache.Builder newCache(String name) {
        return new SemCache.Builder(this, requireNonNull(name, "name"));
    }

    void runOnWorker(Runnable task) {
        runUnlessClosed(workers, task);
    }

    void runOnVirtualThread(Runnable task) {
        runUnlessClosed(virtualThreads, task);
    }

    private static void runUnlessClosed(ExecutorService executor, Runnable task) {
        try {
            executor.execute(task);
        } catch (RejectedExecutionException _) {
            LOGGER.log(
                    System.Logger.Level.DEBUG, "skipped a background task: the client is closed");
        }
    }

    /** Waits up to five seconds for refreshes, reports pending hits, and closes the transport. */
    @Override
    public void close() {
        invalidationListener.close();
        scheduler.shutdownNow();
        leaseRenewer.close();
        stopExecutor(workers);
        hitReporter.sendPendingHits();
        stopExecutor(virtualThreads);
        pools.close();
        transport.close();
    }

    private static void stopExecutor(ExecutorService executor) {
        executor.shutdown();
        try {
            executor.awaitTermination(CLOSE_TIMEOUT.toMillis(), TimeUnit.MILLISECONDS);
        } catch (InterruptedException _) {
            Thread.currentThread().interrupt();
        }
        executor.shutdownNow();
    }
}
