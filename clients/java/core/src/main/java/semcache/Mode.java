package semcache;

/** How a request uses the cache. */
public enum Mode {
    /** Serves hits, and stores the model's answer after a miss. */
    NORMAL,
    /** Calls the model, and sends nothing to Redis. */
    BYPASS,
    /** Serves hits, and stores nothing. */
    READ_ONLY,
    /** Calls the model, and replaces the stored answer. */
    REFRESH,
    /** Calls the model, records what would have been served, and stores only after a miss. */
    SHADOW
}
