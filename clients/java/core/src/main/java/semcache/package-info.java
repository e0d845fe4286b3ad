/**
 * The semcache client. Start with {@link semcache.SemCacheClient} and {@link semcache.SemCache}.
 */
@org.jspecify.annotations.NullMarked
package semcache;
