package semcache.transport;

import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.output.CommandOutput;

import org.jspecify.annotations.Nullable;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** Collects a RESP2 or RESP3 reply in the form that {@link Transport#execute} returns. */
final class LettuceOutput extends CommandOutput<byte[], byte[], Object> {
    private record OpenList(
            List<@Nullable Object> items, int expectedCount, @Nullable OpenList parent) {}

    private @Nullable OpenList openList;

    LettuceOutput() {
        super(ByteArrayCodec.INSTANCE, null);
    }

    @Override
    public void set(@Nullable ByteBuffer bytes) {
        addValue(bytes == null ? null : codec.decodeValue(bytes));
    }

    @Override
    public void set(long integer) {
        addValue(integer);
    }

    @Override
    public void set(double number) {
        addValue(number);
    }

    @Override
    public void multiArray(int count) {
        List<@Nullable Object> items = new ArrayList<>(Math.max(count, 0));
        addValue(items);
        if (count > 0) {
            openList = new OpenList(items, count, openList);
        }
    }

    @Override
    public void multiMap(int count) {
        multiArray(2 * count);
    }

    private void addValue(@Nullable Object value) {
        if (openList == null) {
            output = value;
            return;
        }
        openList.items.add(value);
        if (openList.items.size() == openList.expectedCount) {
            openList = openList.parent;
        }
    }
}
