package semcache.acceptance;

import org.jspecify.annotations.Nullable;

import semcache.CacheOptions;

import java.util.Map;
import java.util.SortedMap;
import java.util.TreeMap;

/** A support bot that is built on one framework, with chat memory and the cache. */
interface Bot {
    /** What the bot is built from. The tests change its fields. */
    final class Settings {
        String modelName = "small";
        String baseUrl;
        Map<String, String> headers = Map.of();
        Map<String, Object> extraBody = Map.of();
        double temperature = 0.5;
        @Nullable String providerUser;
        @Nullable String systemPrompt;

        /** The ids and texts of the retrieved documents. Empty is no retrieval. */
        SortedMap<String, String> documents = new TreeMap<>();

        /** The result of the tool {@code getOrderStatus}. Null is no tool. */
        @Nullable String toolResult;

        Settings(String baseUrl) {
            this.baseUrl = baseUrl;
        }
    }

    record Result(String text, @Nullable String reasoning) {}

    record City(String name) {}

    Result chat(String conversationId, String question, CacheOptions options);

    /** Asks for structured output. */
    City findCity(String question, CacheOptions options);

    /** Starts a stream, and cancels it at its first chunk. */
    void abandonStream(String question);
}
