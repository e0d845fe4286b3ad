package semcache;

import org.jspecify.annotations.Nullable;

import java.util.List;

/**
 * A chat request in a form that no framework owns. It is for the authors of adapters.
 *
 * @param adapterName the value of the scope pair {@code semcache.adapter}
 * @param model the framework's model object, whose endpoint joins the key
 * @param modelName the value of the scope pair {@code model}
 * @param parameters the framework's options object, whose fields join the key
 * @param systemTexts the application's system prompt, which a prompt version replaces
 * @param userText the text of the last user message
 * @param question the part of {@code userText} that the user wrote, if the adapter knows it
 * @param history the role and content of each earlier message
 * @param toolTurns the same for the messages after the last user message
 * @param fixedInputs the other inputs, which always stay in the key: tools, media, output format
 * @param acceptsPlainText false if a FAQ's text cannot answer the request
 * @param documentIds the ids of the retrieved documents, best first
 */
public record ChatPrompt(
        String adapterName,
        Object model,
        @Nullable String modelName,
        Object parameters,
        List<String> systemTexts,
        String userText,
        @Nullable String question,
        List<?> history,
        List<?> toolTurns,
        List<?> fixedInputs,
        boolean acceptsPlainText,
        List<String> documentIds) {}
