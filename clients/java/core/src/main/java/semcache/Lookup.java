package semcache;

/** The result of {@link SemCache#lookUp}. */
public sealed interface Lookup permits Answer, Miss {}
