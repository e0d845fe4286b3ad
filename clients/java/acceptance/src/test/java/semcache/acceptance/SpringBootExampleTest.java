package semcache.acceptance;

import static org.assertj.core.api.Assertions.assertThat;

import static semcache.testkit.Polling.waitUntil;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.langchain4j.model.embedding.onnx.bgesmallzhv15q.BgeSmallZhV15QuantizedEmbeddingModel;

import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

import semcache.testkit.ChildProcess;
import semcache.testkit.ModelServer;
import semcache.testkit.ModelServer.Completion;
import semcache.testkit.Polling;
import semcache.testkit.RedisServer;

import tools.jackson.databind.json.JsonMapper;

import java.io.IOException;
import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import java.util.zip.ZipInputStream;

/** Runs two instances of examples/spring-boot. The model server embeds with bge-small-zh. */
class SpringBootExampleTest {
    private static final Path JAR =
            ChildProcess.ROOT.resolve("examples/spring-boot/target/support-bot.jar");
    private static final String QUESTION = "会员有什么优惠？";
    private static final String PARAPHRASE = "会员有哪些优惠？";

    static {
        // The tokenizer library of this test's embedder, DJL, would otherwise send telemetry.
        System.setProperty("ai.djl.offline", "true");
        System.setProperty("OPT_OUT_TRACKING", "true");
    }

    @AutoClose final RedisServer server = RedisServer.start();
    @AutoClose final ModelServer model = new ModelServer();
    @AutoClose final HttpClient http = HttpClient.newHttpClient();

    record BotAnswer(String text, String layer) {}

    /** DJL sends telemetry, and probes a cloud's metadata address, unless it is told not to. */
    @BeforeAll
    static void assertExampleHasNoDjl() throws IOException {
        try (var jar = new ZipFile(JAR.toFile())) {
            var libraries = jar.stream().filter(entry -> entry.getName().endsWith(".jar")).toList();
            assertThat(libraries).isNotEmpty();
            for (ZipEntry library : libraries) {
                try (var files = new ZipInputStream(jar.getInputStream(library))) {
                    for (ZipEntry file; (file = files.getNextEntry()) != null; ) {
                        assertThat(file.getName()).doesNotStartWith("ai/djl/");
                    }
                }
            }
        }
    }

    private ChildProcess startInstance() {
        return new ChildProcess(
                List.of(
                        Path.of(System.getProperty("java.home"), "bin/java"),
                        "-XX:TieredStopAtLevel=1",
                        "-jar",
                        JAR,
                        "--server.port=0",
                        "--OPENAI_BASE_URL=" + model.getUrl(),
                        "--OPENAI_API_KEY=unused",
                        "--semcache.url=" + server.getUrl(),
                        "--semcache.timeout=60s",
                        "--semcache.embed-timeout=60s"),
                Map.of());
    }

    private static String waitForUrl(ChildProcess instance) {
        Matcher port =
                Pattern.compile("started on port (\\d+)")
                        .matcher(instance.waitForOutput("Started SupportBot"));
        assertThat(port.find()).isTrue();
        return "http://" + RedisServer.HOST + ":" + port.group(1);
    }

    private String sendRequest(String method, String url) throws Exception {
        var request =
                HttpRequest.newBuilder(URI.create(url))
                        .method(method, HttpRequest.BodyPublishers.noBody());
        return http.send(request.build(), HttpResponse.BodyHandlers.ofString()).body();
    }

    /** A null {@code user} is a visitor who is not signed in. */
    private BotAnswer ask(String url, String user, String question) throws Exception {
        String query =
                "/ask?question="
                        + URLEncoder.encode(question, UTF_8)
                        + (user == null ? "" : "&user=" + user);
        return JsonMapper.shared().readValue(sendRequest("GET", url + query), BotAnswer.class);
    }

    @Test
    void promotionIsCachedAndInvalidatedOnBothInstances() throws Exception {
        try (var firstInstance = startInstance();
                var secondInstance = startInstance()) {
            var embedder = new BgeSmallZhV15QuantizedEmbeddingModel();
            model.embedder = text -> embedder.embed(text).content().vector();
            String first = waitForUrl(firstInstance);
            String second = waitForUrl(secondInstance);

            model.script = _ -> Completion.of("在设置页面重置。");
            assertThat(ask(first, "alice", "怎么重置密码？").layer()).isEqualTo("model");
            model.script = _ -> Completion.of("全场八折。");
            assertThat(ask(first, "alice", QUESTION)).isEqualTo(new BotAnswer("全场八折。", "model"));
            assertThat(ask(second, "bob", PARAPHRASE))
                    .isEqualTo(new BotAnswer("全场八折。", "semantic"));
            for (String url : List.of(first, second)) {
                waitUntil(() -> ask(url, null, QUESTION).layer().equals("local"));
            }
            assertThat(model.requests).hasSize(2);

            model.script = _ -> Completion.of("活动已经结束。");
            assertThat(sendRequest("DELETE", first + "/promotion")).isEqualTo("1");
            // Another instance can serve its local copy for up to 100 ms.
            Polling.sleepMillis(150);

            assertThat(ask(second, null, QUESTION)).isEqualTo(new BotAnswer("活动已经结束。", "model"));
            assertThat(ask(first, null, QUESTION).text()).isEqualTo("活动已经结束。");
            assertThat(ask(second, "bob", "如何重置密码？"))
                    .isEqualTo(new BotAnswer("在设置页面重置。", "semantic"));
        }
    }
}
