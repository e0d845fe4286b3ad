/** Connects the client to Redis through Lettuce or Jedis. */
@org.jspecify.annotations.NullMarked
package semcache.transport;
