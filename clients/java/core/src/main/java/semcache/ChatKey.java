package semcache;

import static java.util.Objects.requireNonNull;

import org.jspecify.annotations.Nullable;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * The question and the scope of a chat request. An answer is stored under everything that the model
 * saw, and only a lookup may widen.
 *
 * @param prefix the text of the last user message before the question
 * @param suffix its text after the question
 * @param isVerbatim whether the question occurs in that message
 * @param modelDescription the result of {@link ModelInspector#describeModel}
 */
record ChatKey(
        String question,
        String prefix,
        String suffix,
        boolean isVerbatim,
        CacheOptions options,
        Map<String, Object> modelDescription) {
    private static final String MODEL_PAIR = "model";
    private static final String ADAPTER_PAIR = "semcache.adapter";
    private static final String REQUEST_PAIR = "semcache.request";
    private static final String HISTORY_PAIR = "semcache.history";

    static final ChatKey BYPASS =
            new ChatKey("", "", "", false, CacheOptions.create().mode(Mode.BYPASS), Map.of());

    static ChatKey fromPrompt(
            ChatPrompt prompt, CacheOptions options, @Nullable String partitionBy) {
        var values = options.values;
        String text = prompt.userText();
        String question =
                (values.question != null
                                ? values.question
                                : Objects.requireNonNullElse(prompt.question(), text))
                        .strip();
        Map<String, Object> modelDescription = ModelInspector.describeModel(prompt.model());
        var settings = new ChatSettings(prompt.parameters(), modelDescription);
        if (question.isEmpty() || !settings.isCacheable()) {
            return BYPASS;
        }
        if (prompt.modelName() == null && !values.scope.containsKey(MODEL_PAIR)) {
            throw new IllegalArgumentException("the model has no name: add scope(\"model\", name)");
        }
        // A retrieved document can quote the question, and templates put the question first or
        // last.
        int index =
                text.stripLeading().startsWith(question)
                        ? text.indexOf(question)
                        : text.lastIndexOf(question);
        String prefix = index < 0 ? text : text.substring(0, index);
        String suffix = index < 0 ? "" : text.substring(index + question.length());
        List<String> context = List.of(prefix.stripLeading(), suffix.stripTrailing());

        String user = values.user != null ? values.user : settings.findUser();
        Map<String, @Nullable Object> request = new HashMap<>();
        request.put("model", List.of(prompt.model().getClass().getName(), modelDescription));
        request.put("settings", settings.listFields(user));
        request.put("inputs", prompt.fixedInputs());
        request.put("version", values.promptVersion);
        request.put("system", values.promptVersion == null ? prompt.systemTexts() : null);
        request.put("context", values.promptVersion == null || index < 0 ? context : null);
        request.put("verbatim", index >= 0);

        boolean hasHistory = !prompt.history().isEmpty() || !prompt.toolTurns().isEmpty();
        boolean seesOnlyQuestion =
                !hasHistory
                        && prompt.systemTexts().isEmpty()
                        && prompt.fixedInputs().isEmpty()
                        && context.equals(List.of("", ""));
        boolean acceptsPlainText = prompt.acceptsPlainText() && !settings.constrainsFormat();

        CacheOptions scoped =
                options.scope(ADAPTER_PAIR, prompt.adapterName())
                        .scope(REQUEST_PAIR, hashInputs(request));
        if (!values.scope.containsKey(MODEL_PAIR)) {
            scoped = scoped.scope(MODEL_PAIR, requireNonNull(prompt.modelName()));
        }
        if (hasHistory) {
            scoped =
                    scoped.scope(
                            HISTORY_PAIR,
                            hashInputs(List.of(prompt.history(), prompt.toolTurns())));
        }
        CacheOptions resolved =
                scoped.copyWith(copy -> {
                    copy.user = user;
                    copy.question = null;
                    copy.promptVersion = null;
                    copy.isGeneral = hasHistory ? null : copy.isGeneral;
                    selectFallback(
                            copy,
                            prompt,
                            !values.scope.containsKey(MODEL_PAIR)
                                    && !MODEL_PAIR.equals(partitionBy),
                            acceptsPlainText,
                            seesOnlyQuestion);
                    addDocuments(copy, prompt.documentIds());
                });
        return new ChatKey(question, prefix, suffix, index >= 0, resolved, modelDescription);
    }

    private static void selectFallback(
            CacheOptions.Values values,
            ChatPrompt prompt,
            boolean canDropModel,
            boolean acceptsPlainText,
            boolean seesOnlyQuestion) {
        Fallback fallback = Objects.requireNonNullElse(values.fallback, Fallback.NONE);
        boolean dropsHistory =
                Boolean.TRUE.equals(values.hasHistoryFallback) && prompt.toolTurns().isEmpty();
        boolean keepsHistory = values.scope.containsKey(HISTORY_PAIR) && !dropsHistory;
        List<String> names = new ArrayList<>();
        if (dropsHistory) {
            names.add(HISTORY_PAIR);
        }
        if (fallback == Fallback.USER) {
            names.add("user");
        }
        if (acceptsPlainText
                && !keepsHistory
                && (fallback != Fallback.NONE || (seesOnlyQuestion && values.user == null))) {
            if (canDropModel) {
                names.add(MODEL_PAIR);
            }
            names.add(REQUEST_PAIR);
            boolean dropsUserForFaq = fallback == Fallback.FAQ && values.user != null;
            if (dropsUserForFaq) {
                names.add("user");
            }
            // This goes last, so that no scope in between is one of the application's.
            names.add(ADAPTER_PAIR);
            values.isOnlyPinned = fallback == Fallback.NONE || dropsUserForFaq;
        }
        values.fallbackNames = names;
    }

    private static void addDocuments(CacheOptions.Values values, List<String> documentIds) {
        if (Boolean.TRUE.equals(values.hasDocumentTags)) {
            values.tags = CacheOptions.concatenate(values.tags, documentIds);
        }
        if (Boolean.TRUE.equals(values.hasDocumentGroup)
                && values.group == null
                && !documentIds.isEmpty()) {
            values.group = documentIds.getFirst();
        }
    }

    /** TOP and SCAN show scopes, so prompts, histories and headers appear only as digests. */
    private static String hashInputs(Object inputs) {
        return ScopeEncoder.hashValue(requireNonNull(ObjectDescriber.describeValue(inputs)));
    }
}
