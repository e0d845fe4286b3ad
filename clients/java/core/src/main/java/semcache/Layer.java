package semcache;

import java.util.Locale;

/** The source of an answer. */
public enum Layer {
    /** The memory of this process. */
    LOCAL,
    /** An entry with the same normalized question. */
    EXACT,
    /** An entry that the same question matched semantically before. */
    ALIAS,
    /** An entry with a similar question. */
    SEMANTIC,
    /** The model function. */
    MODEL;

    /** Returns the name in lower case, as the module and the other clients spell it. */
    @Override
    public String toString() {
        return name().toLowerCase(Locale.ROOT);
    }
}
