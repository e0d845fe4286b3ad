package semcache;

import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * The entries that {@link SemCache#invalidate} removes. An entry must match every kind of
 * condition, and any value of that kind. It is immutable: each method returns a copy.
 */
public final class Selector {
    private static final Selector EMPTY = new Selector(Map.of(), CacheOptions.create());

    /** The values of TAG, GROUP and ID. */
    private final Map<String, List<String>> conditions;

    /** The scope, user and question. */
    final CacheOptions options;

    private Selector(Map<String, List<String>> conditions, CacheOptions options) {
        this.conditions = conditions;
        this.options = options;
    }

    /** Returns a selector with no condition yet. */
    public static Selector create() {
        return EMPTY;
    }

    /** Selects the entries with any of these tags. */
    public Selector tags(String... tags) {
        return addCondition("TAG", List.of(tags));
    }

    /** Selects the entries in any of these answer groups. */
    public Selector groups(String... names) {
        return addCondition("GROUP", List.of(names));
    }

    /** Selects the entries with these ids. */
    public Selector ids(long... ids) {
        return addCondition("ID", Arrays.stream(ids).mapToObj(Long::toString).toList());
    }

    /**
     * Selects the entries that store this question, and those that it would hit in exactly the
     * given scope.
     */
    public Selector question(String question) {
        return new Selector(conditions, options.question(question));
    }

    /** Selects the entries whose scope has this pair. */
    public Selector scope(String name, Object value) {
        return new Selector(conditions, options.scope(name, value));
    }

    /** Selects the private entries of this user. */
    public Selector user(Object id) {
        return new Selector(conditions, options.user(id));
    }

    private Selector addCondition(String keyword, List<String> values) {
        if (values.isEmpty()) {
            // To omit the condition would select more entries, not none.
            throw new IllegalArgumentException("the " + keyword + " condition has no value");
        }
        var copy = new HashMap<>(conditions);
        copy.merge(keyword, values, CacheOptions::concatenate);
        return new Selector(copy, options);
    }

    boolean hasIds() {
        return conditions.containsKey("ID");
    }

    Arguments buildArguments(CacheOptions defaults) {
        if (this == EMPTY) {
            throw new IllegalArgumentException(
                    "the selector has no condition: to remove every entry, call clear()");
        }
        var values = defaults.overrideWith(options).values;
        var arguments = new Arguments().addScope(values.scope, values.user);
        conditions.forEach(arguments::addRepeated);
        return arguments.addOption("QUESTION", values.question);
    }
}
