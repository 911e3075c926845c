import java.lang.reflect.Array;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.hadoop.hbase.client.AsyncAdmin;
import org.apache.hadoop.hbase.client.AsyncTable;
import org.apache.hadoop.hbase.client.AsyncTableRegionLocator;
import org.apache.hadoop.hbase.client.RegionLocator;
import org.apache.hadoop.hbase.client.Row;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * Shows an asynchronous client object through its synchronous twin's interface. A call goes to the method of the
 * same name and parameters, and waits for the futures that come back.
 */
final class Blocking implements InvocationHandler {
    private final Class<?> asyncType;
    private final Object target;

    private Blocking(Class<?> asyncType, Object target) {
        this.asyncType = asyncType;
        this.target = target;
    }

    static <T> T view(Class<T> syncType, Class<?> asyncType, Object target) {
        Class<?>[] interfaces = {syncType};
        Blocking handler = new Blocking(asyncType, target);
        return syncType.cast(Proxy.newProxyInstance(syncType.getClassLoader(), interfaces, handler));
    }

    /** Replaces a future, or each future in a list, with its value, or throws what it failed with. */
    static Object await(Object pending) throws Exception {
        if (pending instanceof Future<?> future) {
            try {
                return future.get();
            } catch (ExecutionException failure) {
                throw causeOf(failure);
            }
        }
        if (pending instanceof List<?> list) {
            List<Object> values = new ArrayList<>();
            for (Object element : list) {
                values.add(await(element));
            }
            return values;
        }
        return pending;
    }

    @Override
    public Object invoke(Object proxy, Method method, Object[] arguments) throws Exception {
        Object answer = switch (method.getName()) {
            case "batch" -> batch((List<?>) arguments[0], (Object[]) arguments[1]);
            case "getRegionLocator" ->
                view(RegionLocator.class, AsyncTableRegionLocator.class, ((AsyncTable<?>) target).getRegionLocator());
            case "listTableDescriptorsByNamespace" ->
                await(((AsyncAdmin) target).listTableDescriptorsByNamespace(Bytes.toString((byte[]) arguments[0])));
            default -> await(forward(method, arguments));
        };
        Class<?> element = method.getReturnType().getComponentType();
        return element != null && answer instanceof List<?> list ? toArray(element, list) : answer;
    }

    private Object forward(Method method, Object[] arguments) throws Exception {
        try {
            return asyncType.getMethod(method.getName(), method.getParameterTypes()).invoke(target, arguments);
        } catch (InvocationTargetException failure) {
            throw causeOf(failure);
        }
    }

    /** Like {@link Table#batch}, stores each action's result or error, and then throws if any action failed. */
    private Void batch(List<?> actions, Object[] outcomes) throws Exception {
        List<Row> rows = actions.stream().map(Row.class::cast).toList();
        List<CompletableFuture<Object>> futures = ((AsyncTable<?>) target).batch(rows);
        for (int i = 0; i < outcomes.length; i++) {
            outcomes[i] = futures.get(i).exceptionally(error -> error).get();
        }
        await(futures);
        return null;
    }

    private static Object toArray(Class<?> element, List<?> list) {
        Object array = Array.newInstance(element, list.size());
        for (int i = 0; i < list.size(); i++) {
            Array.set(array, i, list.get(i));
        }
        return array;
    }

    private static Exception causeOf(Exception wrapper) {
        return wrapper.getCause() instanceof Exception cause ? cause : wrapper;
    }
}
