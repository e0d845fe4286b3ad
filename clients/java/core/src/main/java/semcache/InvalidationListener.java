package semcache;

import semcache.LocalTier.NodeView;
import semcache.transport.Transport;

import java.time.Duration;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;

/**
 * Keeps a client's local tiers consistent with Redis, through one subscription for each node.
 *
 * <p>A subscription can fail with no error, so the listener sends PING through it. Redis replies in
 * order, so a pong proves that every invalidation before its ping has arrived.
 */
final class InvalidationListener {
    private static final String CHANNEL_PREFIX = "__semcache__:";
    private static final long VALIDITY_NANOS = TimeUnit.MILLISECONDS.toNanos(100);
    private static final Duration PING_INTERVAL = Duration.ofMillis(30);
    private static final Duration RETRY_INTERVAL = Duration.ofSeconds(1);
    private static final long MAINTENANCE_INTERVAL_NANOS = TimeUnit.MILLISECONDS.toNanos(500);
    private static final long IDLE_TIMEOUT_NANOS = TimeUnit.SECONDS.toNanos(30);

    private record ViewKey(LocalTier tier, Object node) {}

    private final Transport transport;
    private final Duration timeout;
    private final Consumer<Runnable> background;
    private final Map<ViewKey, NodeView> views = new ConcurrentHashMap<>();
    private final Map<Object, NodeSubscriber> nodeSubscribers = new HashMap<>();
    private final CountDownLatch closed = new CountDownLatch(1);

    InvalidationListener(Transport transport, Duration timeout, Consumer<Runnable> background) {
        this.transport = transport;
        this.timeout = timeout;
        this.background = background;
    }

    /**
     * Called on each hot hit, which restarts the subscription after a failure or an idle period.
     */
    NodeView ensureSubscribed(LocalTier tier, Object node) {
        var key = new ViewKey(tier, node);
        NodeView view = views.get(key);
        if (view != null) {
            return view;
        }
        synchronized (this) {
            return views.computeIfAbsent(
                    key,
                    _ -> nodeSubscribers.computeIfAbsent(node, NodeSubscriber::new).addView(tier));
        }
    }

    void close() {
        closed.countDown();
    }

    /** Returns false, early, if the client is closed. */
    private boolean sleepUnlessClosed(Duration duration) {
        try {
            return !closed.await(duration.toNanos(), TimeUnit.NANOSECONDS);
        } catch (InterruptedException _) {
            return false;
        }
    }

    private static void subscribeToKeys(Transport.Subscription subscription, Keyspace keyspace) {
        if (keyspace.isPartitioned()) {
            String escapedName = keyspace.name.replaceAll("[\\\\*?\\[\\]]", "\\\\$0");
            subscription.subscribePattern(
                    Arguments.encodeText(CHANNEL_PREFIX + escapedName + ":*"));
        } else {
            subscription.subscribe(Arguments.encodeText(CHANNEL_PREFIX + keyspace.name));
        }
    }

    private final class NodeSubscriber {
        private final Object node;
        private final List<NodeView> nodeViews = new CopyOnWriteArrayList<>();

        NodeSubscriber(Object node) {
            this.node = node;
        }

        NodeView addView(LocalTier tier) {
            NodeView view = tier.new NodeView();
            nodeViews.add(view);
            if (nodeViews.size() == 1) {
                background.accept(this::runSubscription);
            }
            return view;
        }

        private void runSubscription() {
            try (var subscription =
                    transport.openSubscription(node, this::dispatchMessage, timeout)) {
                runPingLoop(subscription);
            } catch (RuntimeException error) {
                nodeViews.forEach(NodeView::markUnsubscribed);
                SemCacheClient.LOGGER.log(
                        System.Logger.Level.WARNING,
                        () ->
                                "a node's local answers were removed, as its subscription failed: "
                                        + error);
                sleepUnlessClosed(RETRY_INTERVAL);
            } finally {
                synchronized (InvalidationListener.this) {
                    nodeSubscribers.remove(node);
                    nodeViews.forEach(NodeView::markUnsubscribed);
                    views.keySet().removeIf(key -> key.node.equals(node));
                }
            }
        }

        private void runPingLoop(Transport.Subscription subscription) {
            int subscribedCount = 0;
            long maintainedAt = System.nanoTime();
            long lastUsedAt = maintainedAt;
            do {
                for (; subscribedCount < nodeViews.size(); subscribedCount++) {
                    subscribeToKeys(subscription, nodeViews.get(subscribedCount).getKeyspace());
                }
                long pingAt = System.nanoTime();
                subscription.ping();
                for (int index = 0; index < subscribedCount; index++) {
                    NodeView view = nodeViews.get(index);
                    view.extendValidity(pingAt + VALIDITY_NANOS);
                    lastUsedAt = view.isEmpty() ? lastUsedAt : pingAt;
                }
                if (pingAt - maintainedAt >= MAINTENANCE_INTERVAL_NANOS) {
                    maintainedAt = pingAt;
                    nodeViews.forEach(NodeView::runMaintenance);
                }
            } while (System.nanoTime() - lastUsedAt < IDLE_TIMEOUT_NANOS
                    && sleepUnlessClosed(PING_INTERVAL));
        }

        private void dispatchMessage(byte[] channel, String message) {
            byte[] key = Arrays.copyOfRange(channel, CHANNEL_PREFIX.length(), channel.length);
            for (NodeView view : nodeViews) {
                if (view.getKeyspace().containsKey(key)) {
                    view.applyMessage(key, message);
                }
            }
        }
    }
}
