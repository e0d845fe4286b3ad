package semcache;

/**
 * Calls the model.
 *
 * @param <E> the checked exception that it throws, if any
 */
@FunctionalInterface
public interface ModelFunction<E extends Exception> {
    /**
     * Answers {@code question}. To refresh an entry, the cache calls this on another thread with
     * the stored question, so use the parameter and no thread-local state.
     */
    Reply generate(String question) throws E;
}
