package semcache.springai;

import org.springframework.ai.chat.client.ChatClientRequest;
import org.springframework.ai.chat.client.ChatClientResponse;
import org.springframework.ai.chat.client.advisor.api.Advisor;
import org.springframework.ai.chat.client.advisor.api.CallAdvisor;
import org.springframework.ai.chat.client.advisor.api.CallAdvisorChain;
import org.springframework.ai.chat.client.advisor.api.StreamAdvisor;
import org.springframework.ai.chat.client.advisor.api.StreamAdvisorChain;
import org.springframework.ai.chat.model.ChatResponse;
import org.springframework.ai.chat.prompt.Prompt;
import org.springframework.core.Ordered;

import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;

import semcache.Answer;
import semcache.CacheOptions;
import semcache.ChatExchange;
import semcache.Layer;
import semcache.Lookup;
import semcache.Miss;
import semcache.ModelFunction;
import semcache.SemCache;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Optional;

/** The last advisor before the model, for one request. It serves hits and stores answers. */
final class LookupAdvisor implements CallAdvisor, StreamAdvisor {
    private final SemCache cache;
    private final CacheOptions options;
    private final Prompt originalPrompt;

    LookupAdvisor(SemCache cache, CacheOptions options, Prompt originalPrompt) {
        this.cache = cache;
        this.options = options;
        this.originalPrompt = originalPrompt;
    }

    @Override
    public ChatClientResponse adviseCall(ChatClientRequest request, CallAdvisorChain chain) {
        ChatExchange exchange = createExchange(request, chain.getCallAdvisors());
        Lookup lookup =
                exchange.lookUp(text ->
                        ResponseCodec.convertResponse(
                                exchange,
                                chain.copy(this)
                                        .nextCall(replaceUserText(request, text))
                                        .chatResponse()));
        return switch (lookup) {
            case Answer hit -> ResponseCodec.buildHit(hit, request);
            case Miss miss -> {
                try (miss) {
                    ChatClientResponse response = chain.nextCall(request);
                    miss.store(ResponseCodec.convertResponse(exchange, response.chatResponse()));
                    yield markAsMiss(response);
                }
            }
        };
    }

    @Override
    public Flux<ChatClientResponse> adviseStream(
            ChatClientRequest request, StreamAdvisorChain chain) {
        ChatExchange exchange = createExchange(request, chain.getStreamAdvisors());
        ModelFunction<RuntimeException> regenerate =
                text ->
                        ResponseCodec.convertChunks(
                                exchange,
                                chain.copy(this)
                                        .nextStream(replaceUserText(request, text))
                                        .mapNotNull(ChatClientResponse::chatResponse)
                                        .toStream()
                                        .toList());
        return Mono.fromFuture(() -> exchange.lookUpAsync(regenerate))
                .doOnDiscard(Miss.class, Miss::close)
                .flatMapMany(lookup ->
                        switch (lookup) {
                            case Answer hit -> Flux.just(ResponseCodec.buildHit(hit, request));
                            case Miss miss ->
                                    streamAndStore(exchange, miss, chain.nextStream(request));
                        });
    }

    private static Flux<ChatClientResponse> streamAndStore(
            ChatExchange exchange, Miss miss, Flux<ChatClientResponse> modelStream) {
        List<ChatResponse> chunks = Collections.synchronizedList(new ArrayList<>());
        Mono<Void> storeChunks =
                Mono.fromCallable(() -> ResponseCodec.convertChunks(exchange, List.copyOf(chunks)))
                        .flatMap(reply -> Mono.fromFuture(miss.storeAsync(reply), true))
                        .doOnError(_ -> miss.close())
                        .then();
        return modelStream
                .doOnNext(chunk -> Optional.ofNullable(chunk.chatResponse()).ifPresent(chunks::add))
                .map(LookupAdvisor::markAsMiss)
                .doOnError(_ -> miss.close())
                // A subscriber may cancel at the finish reason, when the answer is complete.
                .doOnCancel(storeChunks::subscribe)
                .concatWith(storeChunks.then(Mono.empty()))
                // The buffer keeps a subscriber that stops reading from holding the lease.
                .onBackpressureBuffer();
    }

    private ChatExchange createExchange(
            ChatClientRequest request, List<? extends Advisor> advisors) {
        return ChatExchange.create(
                cache,
                options,
                () ->
                        PromptDescriber.describePrompt(
                                request,
                                originalPrompt,
                                advisors.subList(advisors.indexOf(this) + 1, advisors.size())));
    }

    private static ChatClientRequest replaceUserText(ChatClientRequest request, String text) {
        return request.mutate().prompt(request.prompt().augmentUserMessage(text)).build();
    }

    private static ChatClientResponse markAsMiss(ChatClientResponse response) {
        return response.mutate().context(ChatExchange.LAYER_KEY, Layer.MODEL.toString()).build();
    }

    @Override
    public String getName() {
        return "semcache-lookup";
    }

    @Override
    public int getOrder() {
        return Ordered.LOWEST_PRECEDENCE - 1;
    }
}
