package semcache.acceptance;

import static org.assertj.core.api.Assertions.assertThat;

import static semcache.testkit.Polling.waitUntil;

import io.lettuce.core.RedisClient;

import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import semcache.Answer;
import semcache.Reply;
import semcache.SemCacheClient;
import semcache.testkit.ChildProcess;
import semcache.testkit.WordEmbedder;
import semcache.transport.LettuceTransport;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;

class JavaAndPythonTest extends AdapterFixture {
    private static final int ASKS_PER_LANGUAGE = 500;
    private static final List<String> WORDINGS =
            List.of(
                    QUESTION,
                    PARAPHRASE,
                    "How should I reset a password?",
                    "How to reset the password?");

    private ChildProcess startPython() {
        Path python = ChildProcess.resolvePath("SEMCACHE_PYTHON", ".local/venv/bin/python");
        Path script = Path.of("src/test/resources/ask_concurrently.py").toAbsolutePath();
        List<Object> command =
                new ArrayList<>(
                        List.of(
                                python,
                                script,
                                server.getUrl(),
                                model.getUrl(),
                                ASKS_PER_LANGUAGE));
        command.addAll(WORDINGS);
        return new ChildProcess(command, Map.of());
    }

    private List<CompletableFuture<Answer>> startAsks(SemCacheClient sharing) {
        var chat = LangChain4jBot.createModel(settings);
        var options =
                DEFAULTS.scope("tenant", "租户")
                        .scope("temperature", 0.3)
                        .scope("plan", Map.of("seats", 7));
        var async =
                sharing.newCache(KEY)
                        .embedder(WordEmbedder::embedText)
                        .embedTimeout(LONG_TIMEOUT)
                        .build()
                        .async();
        return IntStream.range(0, ASKS_PER_LANGUAGE)
                .mapToObj(index -> WORDINGS.get(index % WORDINGS.size()))
                .map(wording ->
                        async.ask(
                                wording,
                                options,
                                text -> chat.chatAsync(text).thenApply(Reply::of)))
                .toList();
    }

    @ParameterizedTest(name = "Java holds the lease: {0}")
    @ValueSource(booleans = {true, false})
    void concurrentAsksMakeOneModelCallAndDoNotBlockConnection(boolean startsInJava) {
        model.gate = new CompletableFuture<>();
        try (var lettuce = RedisClient.create(server.getUrl());
                var connection = lettuce.connect();
                var sharing =
                        new SemCacheClient(
                                LettuceTransport.from(lettuce, connection), LONG_TIMEOUT)) {
            List<CompletableFuture<Answer>> answers = new ArrayList<>();
            if (startsInJava) {
                answers.addAll(startAsks(sharing));
                waitUntil(() -> !model.requests.isEmpty());
            }
            try (ChildProcess python = startPython()) {
                python.waitForOutput("every wording has missed");
                waitUntil(() -> !model.requests.isEmpty());
                if (!startsInJava) {
                    answers.addAll(startAsks(sharing));
                }

                // The model has not answered, so these overtake the waiters on their connection.
                for (long count = 1; count <= 1000; count++) {
                    assertThat(connection.sync().incr("counter")).isEqualTo(count);
                }
                // A blocked connection has the flag b.
                assertThat(server.execute("CLIENT", "LIST", "ID", connection.sync().clientId()))
                        .asString()
                        .contains("flags=N");
                assertThat(answers).noneMatch(CompletableFuture::isDone);
                model.gate.complete(null);

                assertThat(answers)
                        .extracting(CompletableFuture::join)
                        .extracting(Answer::text)
                        .containsOnly("Answer 1");
                assertThat(python.waitForOutput("}"))
                        .contains("answers: {'Answer 1': " + ASKS_PER_LANGUAGE + "}");
                assertThat(model.requests).hasSize(1);
            }
        }
    }
}
