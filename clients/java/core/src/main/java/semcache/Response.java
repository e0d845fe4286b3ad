package semcache;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import org.jspecify.annotations.Nullable;

import java.util.List;

/** The fields of a reply from GET, FETCH or PUT. */
final class Response {
    private static final byte[] NO_BYTES = {};

    String status = "";
    String reason = "";
    byte[] ticket = NO_BYTES;
    String answer = "";
    String question = "";
    Layer layer = Layer.MODEL;
    double score;
    long id;
    long ttlMillis = -1;
    long refreshInMillis = -1;
    boolean isHot;
    boolean hasRefreshLease;
    boolean isFromWiderScope;

    Response(@Nullable Object reply) {
        List<?> items = (List<?>) requireNonNull(reply);
        // A map has an even number of items.
        if (items.size() % 2 == 1) {
            readCompactHit(items);
        } else {
            readMap(items);
        }
    }

    private void readCompactHit(List<?> items) {
        status = "hit";
        answer = decodeText(items.get(0));
        question = decodeText(items.get(1));
        id = (Long) items.get(2);
        layer = parseLayer(decodeText(items.get(3)));
        score = parseScore(items.get(4));
        isHot = (Long) items.get(5) != 0;
        ttlMillis = (Long) items.get(6);
        refreshInMillis = (Long) items.get(7);
        isFromWiderScope = (Long) items.get(8) != 0;
    }

    private void readMap(List<?> items) {
        for (int index = 0; index < items.size(); index += 2) {
            Object value = items.get(index + 1);
            switch (new String((byte[]) items.get(index), ISO_8859_1)) {
                case "status" -> status = decodeText(value);
                case "reason" -> reason = decodeText(value);
                case "ticket" -> ticket = (byte[]) value;
                case "answer" -> answer = decodeText(value);
                case "question" -> question = decodeText(value);
                case "layer" -> layer = parseLayer(decodeText(value));
                case "score" -> score = parseScore(value);
                case "id" -> id = (Long) value;
                case "pttl" -> ttlMillis = (Long) value;
                case "refresh-in" -> refreshInMillis = (Long) value;
                case "hot" -> isHot = (Long) value != 0;
                case "refresh" -> hasRefreshLease = (Long) value != 0;
                case "fallback" -> isFromWiderScope = (Long) value != 0;
                default -> {}
            }
        }
    }

    boolean isHit() {
        return status.equals("hit");
    }

    boolean isBusy() {
        return status.equals("busy");
    }

    Answer toAnswer(Layer source) {
        return new Answer(answer, source, question, score, id, null);
    }

    private static String decodeText(Object value) {
        return new String((byte[]) value, UTF_8);
    }

    /** RESP2 has no type for a double. */
    private static double parseScore(Object value) {
        return value instanceof Double number ? number : Double.parseDouble(decodeText(value));
    }

    private static Layer parseLayer(String name) {
        return switch (name) {
            case "exact" -> Layer.EXACT;
            case "alias" -> Layer.ALIAS;
            default -> Layer.SEMANTIC;
        };
    }
}
