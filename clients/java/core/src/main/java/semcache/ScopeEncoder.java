package semcache;

import static java.util.Objects.requireNonNull;

import org.jspecify.annotations.Nullable;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.math.RoundingMode;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.time.LocalDate;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.UUID;
import java.util.stream.Collectors;

/**
 * Encodes scope values as the Python library does. tests/vectors/encoding.json fixes the format.
 */
final class ScopeEncoder {
    private static final int MAX_VALUE_BYTES = 1024;
    private static final int DECIMAL_PLACES = 6;
    private static final int MAX_DECIMAL_EXPONENT = 1000;

    /** Covers the rounding error of arithmetic, and of a float such as 0.699999988. */
    private static final double FLOAT_TOLERANCE = 1e-7;

    private ScopeEncoder() {}

    /** Returns a copy of {@code pairs} with one more pair. */
    static Map<String, String> addPair(Map<String, String> pairs, String name, Object value) {
        if (name.equals("user")) {
            throw new IllegalArgumentException(
                    "a scope pair named 'user' would not make the scope private: call user(id)");
        }
        // To omit the pair would merge this request with those of other tenants.
        requireNonNull(value, () -> "the value of the scope pair '" + name + "' is null");
        var copy = new TreeMap<>(pairs);
        copy.put(name, encodeValue(value));
        return Collections.unmodifiableMap(copy);
    }

    static String encodeUser(Object id) {
        requireNonNull(id, "the user id is null");
        if (id instanceof CharSequence || id instanceof UUID || isInteger(id)) {
            return encodeValue(id);
        }
        throw new IllegalArgumentException(
                "the user id is a "
                        + id.getClass().getName()
                        + ", expected a string, an integer or a UUID");
    }

    static String encodeValue(Object value) {
        String text =
                switch (value) {
                    case Double number when number.isNaN() -> "nan";
                    case Double number when number.isInfinite() -> number > 0 ? "inf" : "-inf";
                    default -> isText(value) ? convertToText(value) : serializeValue(value);
                };
        boolean isShort =
                text.length() <= MAX_VALUE_BYTES / 4
                        || Arguments.encodeText(text).length <= MAX_VALUE_BYTES;
        return isShort ? text : hashBytes(Arguments.encodeText(text));
    }

    /** Returns a scope value that identifies {@code value} without revealing it. */
    static String hashValue(Object value) {
        return hashBytes(Arguments.encodeText(serializeValue(value)));
    }

    static String hashBytes(byte[] bytes) {
        try {
            return "sha256:"
                    + HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(bytes));
        } catch (NoSuchAlgorithmException error) {
            throw new AssertionError("every JDK has SHA-256", error);
        }
    }

    private static boolean isText(Object value) {
        return value instanceof CharSequence
                || value instanceof Enum
                || value instanceof UUID
                || value instanceof LocalDate;
    }

    private static String convertToText(Object value) {
        return value instanceof Enum<?> constant ? constant.name() : value.toString();
    }

    private static boolean isInteger(Object value) {
        return value instanceof Integer
                || value instanceof Long
                || value instanceof Short
                || value instanceof Byte
                || value instanceof BigInteger;
    }

    /** Returns JSON with sorted keys. */
    private static String serializeValue(@Nullable Object value) {
        return switch (value) {
            case null -> "null";
            case Boolean flag -> flag.toString();
            case Double number -> serializeFloat(number);
            case Float number -> serializeFloat(number);
            case BigDecimal number -> serializeDecimal(number);
            case List<?> items ->
                    items.stream()
                            .map(ScopeEncoder::serializeValue)
                            .collect(Collectors.joining(", ", "[", "]"));
            case Map<?, ?> map -> serializeMap(map);
            case Object number when isInteger(number) -> number.toString();
            case Object text when isText(text) -> quoteText(convertToText(text));
            // An object's toString may hold its address, or omit the fields that distinguish it.
            default ->
                    throw new IllegalArgumentException(
                            "a "
                                    + value.getClass().getName()
                                    + " cannot be part of a scope: pass text, a number, a List or a Map");
        };
    }

    private static String serializeMap(Map<?, ?> map) {
        Comparator<Map.Entry<?, ?>> byCodePoints =
                Comparator.comparing(
                        entry -> String.valueOf(entry.getKey()).codePoints().toArray(),
                        Arrays::compare);
        return map.entrySet().stream()
                .sorted(byCodePoints)
                .map(entry ->
                        serializeValue(entry.getKey()) + ": " + serializeValue(entry.getValue()))
                .collect(Collectors.joining(", ", "{", "}"));
    }

    private static String serializeFloat(double number) {
        if (!Double.isFinite(number)) {
            return Double.toString(number);
        }
        double rounded =
                new BigDecimal(number)
                        .setScale(DECIMAL_PLACES, RoundingMode.HALF_EVEN)
                        .doubleValue();
        boolean isNearRounded =
                Math.abs(rounded - number) <= FLOAT_TOLERANCE * Math.min(Math.abs(number), 1);
        double normalized = isNearRounded ? rounded : number;
        return normalized == Math.rint(normalized)
                ? new BigDecimal(normalized).toBigInteger().toString()
                : formatFraction(BigDecimal.valueOf(normalized));
    }

    /** Returns the equal integer or float literal if there is one, and else a reduced fraction. */
    private static String serializeDecimal(BigDecimal number) {
        if (Math.abs((long) number.precision() - number.scale() - 1) > MAX_DECIMAL_EXPONENT) {
            throw new IllegalArgumentException(
                    "a BigDecimal with scale " + number.scale() + " cannot be part of a scope");
        }
        if (number.stripTrailingZeros().scale() <= 0) {
            return number.toBigInteger().toString();
        }
        double nearest = number.doubleValue();
        if (Double.isFinite(nearest) && BigDecimal.valueOf(nearest).compareTo(number) == 0) {
            return formatFraction(number);
        }
        BigInteger denominator = BigInteger.TEN.pow(number.scale());
        BigInteger divisor = denominator.gcd(number.unscaledValue());
        return number.unscaledValue().divide(divisor) + "/" + denominator.divide(divisor);
    }

    /** Formats a number that is not an integer as Python's repr does: 0.0001, but 1e-05. */
    private static String formatFraction(BigDecimal number) {
        BigDecimal stripped = number.stripTrailingZeros();
        int exponent = stripped.precision() - stripped.scale() - 1;
        if (exponent >= -4) {
            return stripped.toPlainString();
        }
        return stripped.movePointLeft(exponent).toPlainString()
                + (exponent > -10 ? "e-0" : "e-")
                + -exponent;
    }

    private static String quoteText(String text) {
        var quoted = new StringBuilder("\"");
        for (char character : text.toCharArray()) {
            int escapeIndex = "\"\\\n\r\t\b\f".indexOf(character);
            if (escapeIndex >= 0) {
                quoted.append('\\').append("\"\\nrtbf".charAt(escapeIndex));
            } else if (character < ' ') {
                quoted.append("\\u").append(HexFormat.of().toHexDigits(character));
            } else {
                quoted.append(character);
            }
        }
        return quoted.append('"').toString();
    }
}
