/** Configures semcache in a Spring Boot application, from the {@code semcache.*} properties. */
@org.jspecify.annotations.NullMarked
package semcache.boot;
