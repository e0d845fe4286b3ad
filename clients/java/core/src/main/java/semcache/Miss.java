package semcache;

import static java.util.Objects.requireNonNull;

import org.jspecify.annotations.Nullable;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * A lookup that the model must answer. Other callers with the same question may be waiting for its
 * lease, so call {@link #store} or {@link #close} promptly. Only the first such call has an effect.
 */
public final class Miss implements Lookup, AutoCloseable {
    private final String question;
    private final String reason;
    private final AnswerWriter writer;
    private final AnswerWriter.@Nullable Target target;
    private final LeaseRenewer.@Nullable Lease lease;
    private final AtomicBoolean isEnded = new AtomicBoolean();

    /** With a null {@code target}, nothing is stored. */
    Miss(
            String question,
            String reason,
            AnswerWriter writer,
            AnswerWriter.@Nullable Target target,
            LeaseRenewer.@Nullable Lease lease) {
        this.question = question;
        this.reason = reason;
        this.writer = writer;
        this.target = target;
        this.lease = lease;
    }

    /**
     * Returns the module's miss reason, or {@code unreadable}, {@code truncated}, {@code busy},
     * {@code fault}, {@code bypass} or {@code shadow}.
     */
    public String getReason() {
        return reason;
    }

    /**
     * Stores {@code reply} if it is storable, and ends the lease. A Redis failure is only logged.
     */
    public Answer store(Reply reply) {
        long id = 0;
        if (target != null && reply.isStorable() && isEnded.compareAndSet(false, true)) {
            if (lease != null) {
                lease.stopRenewing();
            }
            id = writer.storeOrRetry(target, reply, this::releaseLease);
        }
        close();
        return new Answer(reply.text(), Layer.MODEL, question, 0, id, reason);
    }

    /** As {@link #store}, without blocking. */
    public CompletableFuture<Answer> storeAsync(Reply reply) {
        return CompletableFuture.supplyAsync(() -> store(reply), Thread::startVirtualThread);
    }

    /** Calls {@code model} and stores its reply, or releases the lease if it throws. */
    <E extends Exception> Answer generateAnswer(ModelFunction<E> model) throws E {
        try {
            return store(
                    requireNonNull(model.generate(question), "the model function returned null"));
        } finally {
            close();
        }
    }

    /** Releases the lease without storing an answer. It does not block. */
    @Override
    public void close() {
        if (isEnded.compareAndSet(false, true)) {
            releaseLease();
        }
    }

    private void releaseLease() {
        if (lease != null) {
            lease.release();
        }
    }
}
