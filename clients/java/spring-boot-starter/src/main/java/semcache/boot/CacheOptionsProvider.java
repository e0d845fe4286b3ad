package semcache.boot;

import semcache.CacheOptions;

/** A bean that supplies the options of each chat request, such as the signed-in user. */
@FunctionalInterface
public interface CacheOptionsProvider {
    /** Returns options that override the properties. If it throws, the request fails. */
    CacheOptions getOptions();
}
