/** Caches the answers of LangChain4j chat models. */
@org.jspecify.annotations.NullMarked
package semcache.langchain4j;
