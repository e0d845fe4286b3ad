package semcache.testkit;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;

/** A process with its own temporary directory. It is killed on close, or when the JVM exits. */
public final class ChildProcess implements AutoCloseable {
    /** The root of the checkout. */
    public static final Path ROOT =
            Stream.iterate(Path.of("").toAbsolutePath(), Objects::nonNull, Path::getParent)
                    .filter(directory -> Files.isDirectory(directory.resolve("clients/java")))
                    .findFirst()
                    .orElseThrow();

    static {
        Runtime.getRuntime()
                .addShutdownHook(
                        new Thread(() ->
                                ProcessHandle.current()
                                        .children()
                                        .forEach(ProcessHandle::destroyForcibly)));
    }

    private final Path directory;
    private final Process process;

    /** Writes {@code files}, by name and content, and runs {@code command} in their directory. */
    public ChildProcess(List<?> command, Map<String, String> files) {
        try {
            directory = Files.createTempDirectory("semcache-");
            for (var file : files.entrySet()) {
                Files.writeString(directory.resolve(file.getKey()), file.getValue());
            }
            process =
                    new ProcessBuilder(command.stream().map(Object::toString).toList())
                            .directory(directory.toFile())
                            .redirectErrorStream(true)
                            .redirectOutput(directory.resolve("log").toFile())
                            .start();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** Returns the path in the environment variable {@code name}, or else {@code defaultPath}. */
    public static Path resolvePath(String name, String defaultPath) {
        String path = System.getenv(name);
        return ROOT.resolve(path == null || path.isEmpty() ? defaultPath : path);
    }

    public static int findFreePort() {
        try (var probe = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            return probe.getLocalPort();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** Waits until the output contains {@code text}, and returns the output. */
    public String waitForOutput(String text) {
        Polling.waitUntil(() -> !process.isAlive() || readOutput().contains(text));
        String output = readOutput();
        if (!output.contains(text)) {
            throw new AssertionError(
                    "the process exited before it printed '" + text + "':\n" + output);
        }
        return output;
    }

    private String readOutput() {
        try {
            return new String(Files.readAllBytes(directory.resolve("log")), UTF_8);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    @Override
    public void close() {
        process.destroyForcibly().onExit().join();
        if (Files.exists(directory)) {
            try (Stream<Path> paths = Files.walk(directory)) {
                paths.sorted(Comparator.reverseOrder()).forEach(path -> path.toFile().delete());
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }
    }
}
