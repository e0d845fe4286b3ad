package semcache.springai;

import org.springframework.ai.embedding.EmbeddingModel;
import org.springframework.ai.embedding.EmbeddingOptions;
import org.springframework.beans.BeanWrapperImpl;

import semcache.Embedder;

/** Adapts the application's {@link EmbeddingModel}. */
public final class SpringEmbedders {
    private SpringEmbedders() {}

    /**
     * Returns an embedder that is named after the model and its dimensions, if {@code model}
     * exposes its options.
     */
    public static Embedder from(EmbeddingModel model) {
        Embedder embedder = model::embed;
        var properties = new BeanWrapperImpl(model);
        if (properties.isReadableProperty("options")
                && properties.getPropertyValue("options") instanceof EmbeddingOptions options
                && options.getModel() != null) {
            String suffix =
                    options.getDimensions() == null ? "" : "#dimensions=" + options.getDimensions();
            return Embedder.named(options.getModel() + suffix, embedder);
        }
        return embedder;
    }
}
