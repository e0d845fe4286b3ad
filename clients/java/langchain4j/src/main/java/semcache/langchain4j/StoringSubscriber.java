package semcache.langchain4j;

import dev.langchain4j.model.chat.response.ChatModelStreamingEvent;
import dev.langchain4j.model.chat.response.CompleteResponse;

import semcache.Miss;

import java.util.concurrent.Flow;

/** As {@link StoringHandler}, for a model's publisher. */
final class StoringSubscriber implements Flow.Subscriber<ChatModelStreamingEvent> {
    private final CachedRequest cached;
    private final Miss miss;
    private final Flow.Subscriber<? super ChatModelStreamingEvent> subscriber;
    private volatile boolean hasResponse;

    StoringSubscriber(
            CachedRequest cached,
            Miss miss,
            Flow.Subscriber<? super ChatModelStreamingEvent> subscriber) {
        this.cached = cached;
        this.miss = miss;
        this.subscriber = subscriber;
    }

    @Override
    public void onSubscribe(Flow.Subscription subscription) {
        subscriber.onSubscribe(
                new Flow.Subscription() {
                    @Override
                    public void request(long count) {
                        subscription.request(count);
                    }

                    @Override
                    public void cancel() {
                        releaseIfIncomplete();
                        subscription.cancel();
                    }
                });
    }

    @Override
    public void onNext(ChatModelStreamingEvent event) {
        if (event instanceof CompleteResponse complete) {
            hasResponse = true;
            cached.storeAsync(miss, complete.chatResponse());
        }
        subscriber.onNext(event);
    }

    @Override
    public void onError(Throwable error) {
        releaseIfIncomplete();
        subscriber.onError(error);
    }

    @Override
    public void onComplete() {
        releaseIfIncomplete();
        subscriber.onComplete();
    }

    private void releaseIfIncomplete() {
        if (!hasResponse) {
            miss.close();
        }
    }
}
