package semcache.testkit;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Creates the user of docs/acl.md, so that the tests run under the documented rule. */
public final class AclRules {
    public static final String USER = "app";
    public static final String PASSWORD = "secret";

    private static final Pattern RULE = Pattern.compile("ACL (SETUSER app .*)");

    private AclRules() {}

    /** Runs the application's ACL SETUSER command of a page in docs/. */
    public static void applyRule(RedisServer server, String page) {
        try {
            String text = Files.readString(ChildProcess.ROOT.resolve("docs").resolve(page));
            Matcher rule = RULE.matcher(text.replace("\\\n", ""));
            if (!rule.find()) {
                throw new AssertionError(page + " has no ACL rule for the user " + USER);
            }
            server.execute("ACL", (Object[]) rule.group(1).split(" +"));
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
