package semcache;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Reports the hits of local tiers and replicas to their primaries, with TOUCH. */
final class HitReporter {
    private record EntryId(RemoteCache remote, long id) {}

    private final BackgroundSender sender;
    private final Map<EntryId, Long> pendingHits = new ConcurrentHashMap<>();

    HitReporter(BackgroundSender sender) {
        this.sender = sender;
    }

    void addHits(RemoteCache remote, long id, long hitCount) {
        pendingHits.merge(new EntryId(remote, id), hitCount, Long::sum);
    }

    synchronized void sendPendingHits() {
        Map<RemoteCache, List<Arguments>> hits = new HashMap<>();
        for (EntryId entry : pendingHits.keySet()) {
            hits.computeIfAbsent(entry.remote, _ -> new ArrayList<>())
                    .add(new Arguments().add(entry.id).add(pendingHits.remove(entry)));
        }
        sender.sendItems("SEMCACHE.TOUCH", new Arguments(), hits);
    }
}
