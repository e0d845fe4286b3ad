package semcache.micrometer;

import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Timer;

import semcache.CacheListener;
import semcache.Layer;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;

/**
 * Records the timer {@code semcache.lookups} by {@code layer}, the counter {@code semcache.misses}
 * by {@code reason} and the counter {@code semcache.faults} by {@code service}. Each also has the
 * tag {@code cache}.
 */
public final class MicrometerListener implements CacheListener {
    private record TimerKey(String cacheName, Layer layer) {}

    private final MeterRegistry registry;

    /** A lookup in the registry takes longer than a local hit. */
    private final Map<TimerKey, Timer> timers = new ConcurrentHashMap<>();

    /** Creates a listener that records to {@code registry}. */
    public MicrometerListener(MeterRegistry registry) {
        this.registry = registry;
    }

    @Override
    public void onHit(String cacheName, Layer layer, long durationNanos) {
        recordLookup(cacheName, layer, durationNanos);
    }

    @Override
    public void onMiss(String cacheName, String reason, long durationNanos) {
        recordLookup(cacheName, Layer.MODEL, durationNanos);
        registry.counter("semcache.misses", "cache", cacheName, "reason", reason).increment();
    }

    @Override
    public void onFault(String cacheName, String service) {
        registry.counter("semcache.faults", "cache", cacheName, "service", service).increment();
    }

    private void recordLookup(String cacheName, Layer layer, long durationNanos) {
        timers.computeIfAbsent(new TimerKey(cacheName, layer), this::createTimer)
                .record(durationNanos, TimeUnit.NANOSECONDS);
    }

    private Timer createTimer(TimerKey key) {
        return registry.timer(
                "semcache.lookups", "cache", key.cacheName, "layer", key.layer.toString());
    }
}
