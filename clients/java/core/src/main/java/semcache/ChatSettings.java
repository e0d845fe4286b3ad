package semcache;

import org.jspecify.annotations.Nullable;

import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.regex.Pattern;

/** The options of a chat request that can change its answer. */
final class ChatSettings {
    /** These affect only delivery or billing, or else the adapter describes them itself. */
    private static final Set<String> IGNORED_FIELDS =
            Set.of(
                    "apiKey",
                    "credential",
                    "timeout",
                    "maxRetries",
                    "proxy",
                    "streamOptions",
                    "store",
                    "metadata",
                    "promptCacheKey",
                    "toolCallbacks",
                    "toolContext");

    private static final List<String> USER_FIELDS = List.of("safetyIdentifier", "user");
    private static final List<String> EXTRA_BODY_FIELDS = List.of("extraBody", "customParameters");

    /** With one of these, the answer is more than one text or depends on a search. */
    private static final Pattern UNCACHEABLE_NAME =
            Pattern.compile(
                    "(top|prompt)?logprobs|(output)?audio|websearch.*|enablesearch|searchparameters|.*googlesearch.*|hostedtools|servertools|datasources|plugins|moderation");

    private static final Pattern CHOICE_COUNT_NAME = Pattern.compile("n|candidatecount");
    private static final Pattern FORMAT_NAME =
            Pattern.compile(
                    "(response)?format.*|.*schema|responsemimetype|outputconfig|toolchoice");

    private final Map<String, Object> fields;

    /**
     * The model's settings, the fields and the extra body's, by name in lower case with no
     * underscore.
     */
    private final Map<String, Object> settings = new HashMap<>();

    ChatSettings(Object parameters, Map<String, Object> modelDescription) {
        fields =
                ObjectDescriber.readFields(
                        parameters, field -> !IGNORED_FIELDS.contains(field.getName()));
        modelDescription.forEach(this::addSetting);
        fields.forEach(this::addSetting);
        for (String name : EXTRA_BODY_FIELDS) {
            if (fields.get(name) instanceof Map<?, ?> extraBody) {
                extraBody.forEach(this::addSetting);
            }
        }
    }

    private void addSetting(Object name, @Nullable Object value) {
        if (value != null && !Boolean.FALSE.equals(value) && !List.of().equals(value)) {
            settings.put(name.toString().replace("_", "").toLowerCase(Locale.ROOT), value);
        }
    }

    boolean isCacheable() {
        return settings.entrySet().stream()
                .noneMatch(setting ->
                        UNCACHEABLE_NAME.matcher(setting.getKey()).matches()
                                || (CHOICE_COUNT_NAME.matcher(setting.getKey()).matches()
                                        && !setting.getValue().toString().equals("1")));
    }

    boolean constrainsFormat() {
        return settings.entrySet().stream()
                .anyMatch(setting ->
                        FORMAT_NAME.matcher(setting.getKey()).matches()
                                && !(setting.getValue() instanceof Boolean));
    }

    /** Returns the end user that the request names to the provider. */
    @Nullable String findUser() {
        return USER_FIELDS.stream()
                .map(fields::get)
                .filter(Objects::nonNull)
                .map(ScopeEncoder::encodeValue)
                .findFirst()
                .orElse(null);
    }

    /** Omits a field that repeats {@code user}, which would make every user's digest differ. */
    Map<String, Object> listFields(@Nullable String user) {
        var selected = new HashMap<>(fields);
        USER_FIELDS.forEach(name -> selected.remove(name, user));
        return selected;
    }
}
