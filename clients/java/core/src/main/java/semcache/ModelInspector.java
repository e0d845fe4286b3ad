package semcache;

import org.jspecify.annotations.Nullable;

import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.net.URI;
import java.net.URL;
import java.util.Collection;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/**
 * Finds what distinguishes two models with one name: the URL, headers, query and fixed settings.
 * Neither framework exposes these, so it reads the fields of the model and of its HTTP client.
 */
final class ModelInspector {
    private static final int MAX_DEPTH = 3;
    private static final Pattern CLIENT_FIELD =
            Pattern.compile("(?i).*(client|clientOptions|api|model|service|delegate)");
    private static final Pattern ENDPOINT_FIELD =
            Pattern.compile(
                    "(?i).*(baseUrl|endpoint|headers|headersSupplier|queryParams|organization|project|deploymentName|serviceVersion)");

    /** These change how an answer is authorized, delivered or traced, and not its content. */
    private static final Pattern IGNORED_NAME =
            Pattern.compile(
                    "(?i)authorization|.*api-?key|maxRetries|log(Requests|Responses)|accept(-encoding)?|content-type|user-agent|x-stainless-.*|idempotency-key|traceparent|tracestate|x-(client-)?request-id");

    private ModelInspector() {}

    /** The result can hold secrets, so only its digest may leave the process. */
    static Map<String, Object> describeModel(Object model) {
        Map<String, Object> description =
                ObjectDescriber.readFields(model, ModelInspector::isFixedSetting);
        collectEndpoint(model, "", 0, description);
        return description;
    }

    private static boolean isFixedSetting(Field field) {
        Class<?> type = field.getType();
        boolean isScalar =
                type == boolean.class
                        || type == Boolean.class
                        || type == String.class
                        || type == Integer.class
                        || type.isEnum();
        return isScalar
                && Modifier.isFinal(field.getModifiers())
                && !IGNORED_NAME.matcher(field.getName()).matches();
    }

    private static void collectEndpoint(
            Object owner, String path, int depth, Map<String, Object> description) {
        ObjectDescriber.readFields(
                        owner, field -> ENDPOINT_FIELD.matcher(field.getName()).matches())
                .forEach(
                        (name, value) -> description.put(path + name, describeEndpointPart(value)));
        if (depth < MAX_DEPTH) {
            ObjectDescriber.readFields(
                            owner, field -> CLIENT_FIELD.matcher(field.getName()).matches())
                    .forEach((name, client) ->
                            collectEndpoint(client, path + name + ".", depth + 1, description));
        }
    }

    private static Object describeEndpointPart(@Nullable Object part) {
        return switch (part) {
            case null -> "";
            case Supplier<?> supplier -> describeEndpointPart(supplier.get());
            case Map<?, ?> headers -> {
                Map<Object, Object> selected = new HashMap<>(headers);
                selected.keySet()
                        .removeIf(name -> IGNORED_NAME.matcher(String.valueOf(name)).matches());
                yield selected;
            }
            case String _, URI _, URL _, Enum<?> _, Collection<?> _ -> part;
            // An SDK's own class for headers, a query or a version wraps a map or a string.
            default ->
                    ObjectDescriber.readFields(
                                    part,
                                    field ->
                                            Map.class.isAssignableFrom(field.getType())
                                                    || field.getType() == String.class)
                            .entrySet()
                            .stream()
                            .collect(
                                    Collectors.toMap(
                                            Map.Entry::getKey,
                                            entry -> describeEndpointPart(entry.getValue())));
        };
    }
}
