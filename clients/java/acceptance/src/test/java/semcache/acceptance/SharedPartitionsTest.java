package semcache.acceptance;

import static org.assertj.core.api.Assertions.assertThat;

import static semcache.acceptance.AdapterFixture.KEY;
import static semcache.acceptance.AdapterFixture.LONG_TIMEOUT;
import static semcache.acceptance.AdapterFixture.QUESTION;

import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

import semcache.Answer;
import semcache.CacheOptions;
import semcache.Miss;
import semcache.Reply;
import semcache.Selector;
import semcache.SemCache;
import semcache.SemCacheClient;
import semcache.testkit.ChildProcess;
import semcache.testkit.RedisCluster;
import semcache.transport.LettuceTransport;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** Java and Python each read, invalidate and configure the partitions that the other created. */
class SharedPartitionsTest {
    private static final List<String> TENANTS = List.of("acme", "42", "a:b {c}%*~", "responses");

    @AutoClose final RedisCluster cluster = new RedisCluster();

    private static CacheOptions forTenant(String tenant) {
        return CacheOptions.create().scope("tenant", tenant);
    }

    private static void runPython(String url) {
        Path python = ChildProcess.resolvePath("SEMCACHE_PYTHON", ".local/venv/bin/python");
        Path script = Path.of("src/test/resources/share_partitions.py").toAbsolutePath();
        List<Object> command = new ArrayList<>(List.of(python, script, url, QUESTION));
        command.addAll(TENANTS);
        try (var process = new ChildProcess(command, Map.of())) {
            process.waitForOutput("finished\n");
        }
    }

    @Test
    void javaAndPythonSharePartitionedCache() {
        cluster.disableFailover();
        String url = cluster.nodes.getFirst().getUrl();
        try (var client = new SemCacheClient(LettuceTransport.createCluster(url), LONG_TIMEOUT)) {
            SemCache cache = client.newCache(KEY).partitionBy("tenant").build();
            cache.changeSettings(Map.of("max-entries", 7));
            for (String tenant : TENANTS) {
                cache.put(QUESTION, forTenant(tenant).tags("java"), Reply.of("Java for " + tenant));
            }
            var firstAnswer = (Miss) cache.lookUp(QUESTION, forTenant("new").tags("java"), null);

            runPython(url);

            assertThat(firstAnswer.store(Reply.of("stale")).id()).isZero();
            for (String tenant : TENANTS) {
                assertThat(cache.get(QUESTION, forTenant(tenant)))
                        .map(Answer::text)
                        .contains("Python for " + tenant);
            }
            assertThat(cache.listPartitions()).hasSize(6).containsAll(TENANTS).contains("python");
            assertThat(cache.getSettings("later")).containsEntry("max-entries", "8");
            assertThat(cache.invalidate(Selector.create().tags("python"))).isEqualTo(5);
        }
    }
}
