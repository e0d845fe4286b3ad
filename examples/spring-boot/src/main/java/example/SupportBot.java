package example;

import static semcache.springai.SemCacheAdvisor.withOptions;

import org.springframework.ai.chat.client.ChatClient;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.web.bind.annotation.DeleteMapping;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

import semcache.CacheOptions;
import semcache.Selector;
import semcache.SemCache;

import java.util.Optional;

/** Answers a shop's customers. The starter adds the cache to the {@code ChatClient.Builder}. */
@SpringBootApplication
@RestController
class SupportBot {
    private static final String PROMOTION_TAG = "promotion";

    private final ChatClient chatClient;
    private final SemCache cache;

    record BotAnswer(String text, Object layer) {}

    SupportBot(ChatClient.Builder builder, SemCache cache) {
        chatClient = builder.defaultSystem("你是一家网店的客服。请用中文简短回答。").build();
        this.cache = cache;
    }

    static void main(String[] arguments) {
        SpringApplication.run(SupportBot.class, arguments);
    }

    /** A real application takes {@code user} from its authentication, not from a parameter. */
    @GetMapping("/ask")
    BotAnswer answerQuestion(@RequestParam Optional<String> user, @RequestParam String question) {
        // The prompt has no account data, so every answer is general.
        var options = CacheOptions.create().generalIf(_ -> true);
        options = user.map(options::user).orElse(options);
        if (question.contains("优惠")) {
            options = options.tags(PROMOTION_TAG);
        }
        var response =
                chatClient
                        .prompt(question)
                        .advisors(withOptions(options))
                        .call()
                        .chatClientResponse();
        return new BotAnswer(
                response.chatResponse().getResult().getOutput().getText(),
                response.context().get("semcache.layer"));
    }

    /** Removes the answers about the promotion from Redis, and from every instance's memory. */
    @DeleteMapping("/promotion")
    long endPromotion() {
        return cache.invalidate(Selector.create().tags(PROMOTION_TAG));
    }
}
