package semcache;

import org.jspecify.annotations.Nullable;

import semcache.transport.Address;
import semcache.transport.Command;

import java.util.List;

/** A primary's reply to ROLE: its replication offset and its connected replicas. */
record Role(long offset, List<Replica> replicas) {
    static final Command COMMAND = new Command("ROLE", List.of());

    record Replica(Address address, long acknowledgedOffset) {}

    static Role parse(@Nullable Object reply) {
        List<?> items = Replies.parseList(reply);
        String role = Replies.parseText(items.getFirst());
        if (!role.equals("master")) {
            throw new SemCacheException("ROLE is " + role + ", expected master", true, null);
        }
        return new Role(
                (Long) items.get(1),
                Replies.parseList(items.get(2)).stream().map(Role::parseReplica).toList());
    }

    private static Replica parseReplica(@Nullable Object reply) {
        List<?> fields = Replies.parseList(reply);
        var address =
                new Address(
                        Replies.parseText(fields.get(0)), (int) Replies.parseLong(fields.get(1)));
        return new Replica(address, Replies.parseLong(fields.get(2)));
    }
}
