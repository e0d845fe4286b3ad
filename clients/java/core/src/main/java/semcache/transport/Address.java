package semcache.transport;

/** A server's address, as a Cluster or ROLE reports it. */
public record Address(String host, int port) {
    /** Parses {@code host:port}, where the host can be an IPv6 address. */
    public static Address parse(String text) {
        int index = text.lastIndexOf(':');
        return new Address(text.substring(0, index), Integer.parseInt(text.substring(index + 1)));
    }

    @Override
    public String toString() {
        return host + ":" + port;
    }
}
