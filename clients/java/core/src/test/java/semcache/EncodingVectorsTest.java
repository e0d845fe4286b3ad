package semcache;

import static org.assertj.core.api.Assertions.assertThat;

import static java.nio.charset.StandardCharsets.UTF_8;

import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;

import semcache.testkit.ChildProcess;

import tools.jackson.databind.JsonNode;
import tools.jackson.databind.json.JsonMapper;

import java.math.BigDecimal;
import java.time.LocalDate;
import java.util.HexFormat;
import java.util.UUID;
import java.util.function.Function;
import java.util.stream.Stream;

/** Checks the encodings in tests/vectors, which all clients share. */
class EncodingVectorsTest {
    private static JsonNode readCases(String file, String section) {
        return JsonMapper.shared()
                .readTree(ChildProcess.ROOT.resolve("tests/vectors").resolve(file))
                .get(section);
    }

    @TestFactory
    Stream<DynamicTest> partitionIdHasSharedEncoding() {
        return createTests(
                readCases("partitions.json", "partition_ids"),
                value ->
                        Keyspace.encodePartitionId(ScopeEncoder.encodeValue(value))
                                .getBytes(UTF_8));
    }

    @TestFactory
    Stream<DynamicTest> scopeValueHasSharedEncoding() {
        return createTests(
                "scope_values",
                value ->
                        Arguments.encodeText(
                                CacheOptions.create()
                                        .scope("name", value)
                                        .values
                                        .scope
                                        .get("name")));
    }

    @TestFactory
    Stream<DynamicTest> userHasSharedEncoding() {
        return createTests(
                "users",
                value -> Arguments.encodeText(CacheOptions.create().user(value).values.user));
    }

    @TestFactory
    Stream<DynamicTest> digestHasSharedEncoding() {
        return createTests("digests", value -> ScopeEncoder.hashValue(value).getBytes(UTF_8));
    }

    @TestFactory
    Stream<DynamicTest> vectorHasSharedEncoding() {
        return createTests(
                "vectors",
                value ->
                        Embedding.fromFloats(
                                        JsonMapper.shared().convertValue(value, float[].class),
                                        null)
                                .vector());
    }

    private static Stream<DynamicTest> createTests(
            String section, Function<Object, byte[]> encode) {
        return createTests(readCases("encoding.json", section), encode);
    }

    private static Stream<DynamicTest> createTests(
            JsonNode cases, Function<Object, byte[]> encode) {
        assertThat(cases).isNotEmpty();
        return DynamicTest.stream(
                cases.valueStream(),
                JsonNode::toString,
                testCase -> {
                    Object value = parseValue(testCase);
                    byte[] expected =
                            testCase.has("hex")
                                    ? HexFormat.of().parseHex(testCase.get("hex").asString())
                                    : (testCase.has("encoded")
                                                    ? testCase.get("encoded").asString()
                                                    : (String) value)
                                            .getBytes(UTF_8);
                    assertThat(encode.apply(value)).as(testCase.toString()).isEqualTo(expected);
                });
    }

    private static Object parseValue(JsonNode testCase) {
        if (!(JsonMapper.shared().treeToValue(testCase.get("value"), Object.class)
                instanceof String text)) {
            return JsonMapper.shared().treeToValue(testCase.get("value"), Object.class);
        }
        return switch (testCase.path("type").asString("")) {
            case "decimal" -> new BigDecimal(text);
            case "uuid" -> UUID.fromString(text);
            case "date" -> LocalDate.parse(text);
            case "float64" -> Double.valueOf(text);
            case "float32" -> Float.valueOf(text);
            default -> text.repeat(testCase.path("repeat").asInt(1));
        };
    }
}
