package semcache.testkit;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;

/** Forwards connections to a local port, and can make some of them fail with no error. */
public final class TcpProxy implements AutoCloseable {
    private final ServerSocket listener;
    private final List<Link> links = new CopyOnWriteArrayList<>();
    private volatile String silencedText;

    private static final class Link {
        final Socket client;
        final Socket server;
        final StringBuffer requests = new StringBuffer();

        Link(Socket client, Socket server) {
            this.client = client;
            this.server = server;
        }
    }

    public TcpProxy(int targetPort) throws IOException {
        listener = new ServerSocket(0, 100, InetAddress.getLoopbackAddress());
        Thread.ofPlatform().daemon().start(() -> acceptConnections(targetPort));
    }

    public int getPort() {
        return listener.getLocalPort();
    }

    /** Discards the replies on each connection that has sent {@code text}. Null ends the fault. */
    public void silenceConnections(String text) {
        silencedText = text;
    }

    private void acceptConnections(int targetPort) {
        try {
            while (true) {
                var link = new Link(listener.accept(), new Socket(RedisServer.HOST, targetPort));
                links.add(link);
                Thread.ofPlatform()
                        .daemon()
                        .start(() -> forwardBytes(link, link.client, link.server));
                Thread.ofPlatform()
                        .daemon()
                        .start(() -> forwardBytes(link, link.server, link.client));
            }
        } catch (IOException _) {
            // The proxy is closed.
        }
    }

    private void forwardBytes(Link link, Socket source, Socket target) {
        try (source;
                target) {
            target.setTcpNoDelay(true);
            byte[] buffer = new byte[8192];
            for (int count; (count = source.getInputStream().read(buffer)) > 0; ) {
                String text = silencedText;
                if (source == link.client) {
                    link.requests.append(new String(buffer, 0, count, ISO_8859_1));
                } else if (text != null && link.requests.indexOf(text) >= 0) {
                    continue;
                }
                target.getOutputStream().write(buffer, 0, count);
            }
        } catch (IOException _) {
            // One side has closed.
        }
    }

    @Override
    public void close() throws IOException {
        listener.close();
        for (Link link : links) {
            link.client.close();
        }
    }
}
