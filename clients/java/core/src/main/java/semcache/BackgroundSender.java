package semcache;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.stream.Gatherers;

/** Sends one command, whose failure the client can tolerate, to each of many keys. */
final class BackgroundSender {
    private static final int MAX_ITEMS_PER_COMMAND = 500;

    /** With more, the commands would delay the lookups that share the driver's connections. */
    private static final int MAX_UNBATCHED_COMMANDS = 8;

    private record Request(RemoteCache remote, Arguments arguments) {}

    private final BatchExecutor batches;
    private final Consumer<Runnable> background;

    BackgroundSender(BatchExecutor batches, Consumer<Runnable> background) {
        this.batches = batches;
        this.background = background;
    }

    /** Sends {@code command key prefix items...} for each key, in several parts if it is long. */
    void sendItems(String command, Arguments prefix, Map<RemoteCache, List<Arguments>> itemsByKey) {
        List<Request> requests = new ArrayList<>();
        itemsByKey.forEach((remote, items) ->
                items.stream()
                        .gather(Gatherers.windowFixed(MAX_ITEMS_PER_COMMAND))
                        .forEach(part -> {
                            var arguments = new Arguments().addAll(prefix);
                            part.forEach(arguments::addAll);
                            requests.add(new Request(remote, arguments));
                        }));
        if (requests.size() > MAX_UNBATCHED_COMMANDS) {
            background.accept(() -> sendBatch(command, requests));
            return;
        }
        for (Request request : requests) {
            background.accept(() -> request.remote.executeOrLog(command, request.arguments));
        }
    }

    private void sendBatch(String command, List<Request> requests) {
        var replies =
                batches.executeAll(
                        requests.stream()
                                .map(request ->
                                        request.remote.buildCommand(command, request.arguments))
                                .toList());
        for (int index = 0; index < requests.size(); index++) {
            if (replies.get(index) instanceof SemCacheException error) {
                requests.get(index).remote.breaker.recordFailure(error, error.isOutage());
            }
        }
    }
}
