/** Caches the answers of a Spring AI {@code ChatClient}. */
@org.jspecify.annotations.NullMarked
package semcache.springai;
