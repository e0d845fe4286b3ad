package semcache.transport;

import semcache.SemCacheException;

import java.lang.reflect.Field;

/** Reads a driver's credentials and TLS settings, for which neither driver has a getter. */
final class PrivateFields {
    private PrivateFields() {}

    static <T> T readField(Object instance, Class<?> owner, String name, Class<T> type) {
        try {
            Field field = owner.getDeclaredField(name);
            field.setAccessible(true);
            return type.cast(field.get(instance));
        } catch (ReflectiveOperationException | RuntimeException error) {
            throw new SemCacheException(
                    "cannot read the connection settings in " + owner.getName() + "." + name,
                    true,
                    error);
        }
    }
}
