package semcache;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;

/** Renews the leases of a client's running model calls, with one command for each key. */
final class LeaseRenewer {
    static final int LEASE_MILLIS = 2500;

    /** Bounds the lease of a model call that hangs, or of a {@link Miss} that is never closed. */
    private static final long MAX_HOLD_NANOS = TimeUnit.MINUTES.toNanos(5);

    private final Set<Lease> leases = ConcurrentHashMap.newKeySet();
    private final BackgroundSender sender;
    private final Consumer<Runnable> background;

    /** One caller's right to generate an answer. */
    final class Lease {
        private final RemoteCache remote;
        private final byte[] ticket;
        private final long acquiredAt = System.nanoTime();

        private Lease(RemoteCache remote, byte[] ticket) {
            this.remote = remote;
            this.ticket = ticket;
        }

        void stopRenewing() {
            leases.remove(this);
        }

        /**
         * Works on an interrupted thread or an event loop. If RELEASE fails, the lease times out.
         */
        void release() {
            stopRenewing();
            background.accept(
                    () -> remote.executeOrLog("SEMCACHE.RELEASE", new Arguments().add(ticket)));
        }
    }

    LeaseRenewer(BackgroundSender sender, Consumer<Runnable> background) {
        this.sender = sender;
        this.background = background;
    }

    Lease startRenewing(RemoteCache remote, byte[] ticket) {
        var lease = new Lease(remote, ticket);
        leases.add(lease);
        return lease;
    }

    void renewLeases() {
        long now = System.nanoTime();
        leases.removeIf(lease -> now - lease.acquiredAt > MAX_HOLD_NANOS);
        Map<RemoteCache, List<Arguments>> tickets = new HashMap<>();
        for (Lease lease : leases) {
            tickets.computeIfAbsent(lease.remote, _ -> new ArrayList<>())
                    .add(new Arguments().add(lease.ticket));
        }
        sender.sendItems("SEMCACHE.RENEW", new Arguments().add(LEASE_MILLIS), tickets);
    }

    void close() {
        leases.forEach(Lease::release);
    }
}
