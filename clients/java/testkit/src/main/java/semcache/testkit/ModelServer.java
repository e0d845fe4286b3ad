package semcache.testkit;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;

import tools.jackson.databind.JsonNode;
import tools.jackson.databind.json.JsonMapper;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Function;
import java.util.stream.IntStream;

/**
 * A local server with OpenAI's chat and embedding API. By default, call number n answers "Answer
 * n".
 */
public final class ModelServer implements AutoCloseable {
    /**
     * A scripted reply.
     *
     * @param extraFields more fields of the message
     * @param finishReason null ends a stream early, and "error" is an HTTP error
     */
    public record Completion(String text, Map<String, Object> extraFields, String finishReason) {
        public static Completion of(String text) {
            return new Completion(text, Map.of(), "stop");
        }

        public static Completion callTool(String name) {
            var call =
                    Map.of(
                            "index",
                            0,
                            "id",
                            UUID.randomUUID().toString(),
                            "type",
                            "function",
                            "function",
                            Map.of("name", name, "arguments", "{}"));
            return new Completion("", Map.of("tool_calls", List.of(call)), "tool_calls");
        }
    }

    /** The body of each chat request so far. */
    public final List<JsonNode> requests = new CopyOnWriteArrayList<>();

    public volatile Function<JsonNode, Completion> script =
            _ -> Completion.of("Answer " + requests.size());
    public volatile Function<String, float[]> embedder = WordEmbedder::embedText;

    /** A reply waits for this: a stream after its first chunk, and a call before its body. */
    public volatile CompletableFuture<Void> gate = CompletableFuture.completedFuture(null);

    private final HttpServer server;

    public ModelServer() {
        try {
            server = HttpServer.create(new InetSocketAddress(RedisServer.HOST, 0), 0);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        server.setExecutor(task -> Thread.ofPlatform().daemon().start(task));
        server.createContext("/", this::handleRequest);
        server.start();
    }

    public String getUrl() {
        return "http://" + RedisServer.HOST + ":" + server.getAddress().getPort() + "/v1";
    }

    /** Returns the last message of a chat request. */
    public static JsonNode getLastMessage(JsonNode request) {
        return request.get("messages").get(request.get("messages").size() - 1);
    }

    private void handleRequest(HttpExchange exchange) throws IOException {
        try (exchange) {
            JsonNode request =
                    JsonMapper.shared().readTree(exchange.getRequestBody().readAllBytes());
            if (exchange.getRequestURI().getPath().endsWith("/embeddings")) {
                sendJson(exchange, 200, buildEmbeddings(request.get("input")));
                return;
            }
            requests.add(request);
            Completion completion = script.apply(request);
            if ("error".equals(completion.finishReason)) {
                sendJson(exchange, 400, Map.of("error", Map.of("message", completion.text)));
            } else if (request.path("stream").asBoolean(false)) {
                sendStream(exchange, completion);
            } else {
                gate.join();
                sendJson(
                        exchange,
                        200,
                        buildBody(
                                "message",
                                buildMessage(completion.text, completion.extraFields),
                                completion.finishReason));
            }
        }
    }

    private Map<String, Object> buildEmbeddings(JsonNode input) {
        List<JsonNode> texts = input.isArray() ? List.copyOf(input.values()) : List.of(input);
        var data =
                IntStream.range(0, texts.size())
                        .mapToObj(index ->
                                Map.of(
                                        "object",
                                        "embedding",
                                        "index",
                                        index,
                                        "embedding",
                                        embedder.apply(texts.get(index).asString())))
                        .toList();
        return Map.of(
                "object",
                "list",
                "model",
                "embedder",
                "data",
                data,
                "usage",
                Map.of("prompt_tokens", 1, "total_tokens", 1));
    }

    private void sendStream(HttpExchange exchange, Completion completion) throws IOException {
        exchange.getResponseHeaders().add("Content-Type", "text/event-stream");
        exchange.sendResponseHeaders(200, 0);
        int middle = completion.text.length() / 2;
        sendEvent(
                exchange,
                buildBody(
                        "delta",
                        buildMessage(completion.text.substring(0, middle), completion.extraFields),
                        null));
        gate.join();
        sendEvent(
                exchange,
                buildBody("delta", Map.of("content", completion.text.substring(middle)), null));
        if (completion.finishReason != null) {
            var last = buildBody("delta", Map.of(), completion.finishReason);
            sendEvent(exchange, last);
            last.put("choices", List.of());
            sendEvent(exchange, last);
            exchange.getResponseBody().write("data: [DONE]\n\n".getBytes(UTF_8));
        }
    }

    private static Map<String, Object> buildMessage(String text, Map<String, Object> extraFields) {
        var message = new HashMap<>(extraFields);
        message.putAll(Map.of("role", "assistant", "content", text));
        return message;
    }

    private static Map<String, Object> buildBody(
            String messageKey, Map<String, Object> message, String finishReason) {
        Map<String, Object> choice = new HashMap<>(Map.of("index", 0, messageKey, message));
        choice.put("finish_reason", finishReason);
        Map<String, Object> body =
                new HashMap<>(
                        Map.of(
                                "id",
                                "completion",
                                "created",
                                1,
                                "model",
                                "small",
                                "choices",
                                List.of(choice)));
        if (finishReason != null) {
            body.put(
                    "usage",
                    Map.of("prompt_tokens", 7, "completion_tokens", 3, "total_tokens", 10));
        }
        return body;
    }

    private static void sendEvent(HttpExchange exchange, Object body) throws IOException {
        exchange.getResponseBody()
                .write(
                        ("data: " + JsonMapper.shared().writeValueAsString(body) + "\n\n")
                                .getBytes(UTF_8));
        exchange.getResponseBody().flush();
    }

    private static void sendJson(HttpExchange exchange, int status, Object body)
            throws IOException {
        byte[] bytes = JsonMapper.shared().writeValueAsBytes(body);
        exchange.getResponseHeaders().add("Content-Type", "application/json");
        exchange.sendResponseHeaders(status, bytes.length);
        exchange.getResponseBody().write(bytes);
    }

    @Override
    public void close() {
        gate.complete(null);
        server.stop(0);
    }
}
