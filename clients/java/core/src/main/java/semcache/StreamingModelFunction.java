package semcache;

import java.util.function.Consumer;

/**
 * Calls the model, and passes on its answer as it arrives.
 *
 * @param <E> the checked exception that it throws, if any
 */
@FunctionalInterface
public interface StreamingModelFunction<E extends Exception> {
    /**
     * As {@link ModelFunction#generate}. It passes each chunk to {@code sink}, and returns the
     * whole answer: {@link Reply#uncached} if the stream was cut off.
     */
    Reply generate(String question, Consumer<String> sink) throws E;
}
