package semcache;

/** The wider scopes that a lookup reads after a miss in its own. */
public enum Fallback {
    /** A request with a user reads only that user's entries. */
    NONE,
    /**
     * A request also reads the FAQ in the application's scope. Users share none of their answers.
     */
    FAQ,
    /**
     * A request reads its user's entries, the shared ones and the FAQ. A general reply is shared.
     */
    USER
}
