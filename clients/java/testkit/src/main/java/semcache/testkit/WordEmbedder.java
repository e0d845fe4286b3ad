package semcache.testkit;

import java.util.Locale;
import java.util.Set;
import java.util.SplittableRandom;

/** A deterministic embedder: texts with the same words, except stop words, have one vector. */
public final class WordEmbedder {
    private static final int DIMENSION = 64;
    private static final Set<String> STOP_WORDS =
            Set.of("how", "do", "can", "should", "i", "a", "the", "what", "is", "to");

    private WordEmbedder() {}

    public static float[] embedText(String text) {
        float[] vector = new float[DIMENSION];
        for (String word : text.toLowerCase(Locale.ROOT).split("\\W+")) {
            if (!STOP_WORDS.contains(word)) {
                var random = new SplittableRandom(word.hashCode());
                for (int index = 0; index < DIMENSION; index++) {
                    vector[index] += (float) random.nextGaussian();
                }
            }
        }
        return vector;
    }
}
