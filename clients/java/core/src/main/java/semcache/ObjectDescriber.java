package semcache;

import static java.util.Objects.requireNonNull;

import org.jspecify.annotations.Nullable;

import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.net.URI;
import java.net.URL;
import java.time.temporal.Temporal;
import java.time.temporal.TemporalAmount;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * Converts a framework's object to JSON data by reading its fields, so that the key includes the
 * options of providers that this client does not know.
 */
final class ObjectDescriber {
    private static final int MAX_DEPTH = 32;

    private static final ClassValue<List<Field>> FIELDS =
            new ClassValue<>() {
                @Override
                protected List<Field> computeValue(Class<?> type) {
                    return Stream.<Class<?>>iterate(
                                    type,
                                    owner -> owner != null && !isJdkClass(owner),
                                    Class::getSuperclass)
                            .flatMap(owner -> Arrays.stream(owner.getDeclaredFields()))
                            .filter(field -> !Modifier.isStatic(field.getModifiers()))
                            .toList();
                }
            };

    private ObjectDescriber() {}

    /** Throws IllegalArgumentException for a value whose state cannot be read in full. */
    static @Nullable Object describeValue(@Nullable Object value) {
        return describeValue(value, 0);
    }

    private static @Nullable Object describeValue(@Nullable Object value, int depth) {
        if (depth > MAX_DEPTH) {
            throw new IllegalArgumentException(
                    "an option is cyclic, or more than " + MAX_DEPTH + " levels deep");
        }
        return switch (value) {
            case null -> null;
            case String _, Boolean _, Number _, Enum<?> _ -> value;
            case Character _, URI _, URL _, UUID _, Locale _, TemporalAmount _, Temporal _ ->
                    value.toString();
            case byte[] bytes -> ScopeEncoder.hashBytes(bytes);
            case Optional<?> optional -> describeValue(optional.orElse(null), depth + 1);
            case Object[] items -> describeValue(Arrays.asList(items), depth + 1);
            case Set<?> items ->
                    items.stream()
                            .map(item ->
                                    ScopeEncoder.hashValue(
                                            Collections.singletonList(
                                                    describeValue(item, depth + 1))))
                            .sorted()
                            .toList();
            case Collection<?> items ->
                    items.stream().map(item -> describeValue(item, depth + 1)).toList();
            case Map<?, ?> map -> {
                Map<String, @Nullable Object> described = new HashMap<>();
                map.forEach((key, item) ->
                        described.put(String.valueOf(key), describeValue(item, depth + 1)));
                yield described;
            }
            default -> {
                if (isJdkClass(value.getClass()) || value.getClass().isHidden()) {
                    throw new IllegalArgumentException(
                            "an option is a "
                                    + value.getClass().getName()
                                    + ", whose state cannot be read");
                }
                yield List.of(
                        value.getClass().getName(),
                        requireNonNull(describeValue(readFields(value, _ -> true), depth + 1)));
            }
        };
    }

    /** Returns the selected fields of {@code object} that are not null. */
    static Map<String, Object> readFields(Object object, Predicate<Field> isSelected) {
        Map<String, Object> values = new HashMap<>();
        for (Field field : FIELDS.get(object.getClass())) {
            if (isSelected.test(field)) {
                try {
                    field.setAccessible(true);
                    Object value = field.get(object);
                    if (value != null) {
                        values.putIfAbsent(field.getName(), value);
                    }
                } catch (IllegalAccessException error) {
                    throw new IllegalArgumentException("cannot read " + field, error);
                }
            }
        }
        return values;
    }

    private static boolean isJdkClass(Class<?> type) {
        return type.getName().startsWith("java.");
    }
}
