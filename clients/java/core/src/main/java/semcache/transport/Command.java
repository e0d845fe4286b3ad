package semcache.transport;

import java.util.List;

/** A command for a {@link Transport.NodeConnection}. Its key, if any, is the first argument. */
public record Command(String name, List<byte[]> arguments) {}
