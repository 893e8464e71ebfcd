package stokehold.spark;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.SecurityManager;
import org.apache.spark.scheduler.SparkListenerJobStart;
import org.apache.spark.scheduler.StageInfo;
import org.apache.spark.storage.RDDInfo;
import scala.Tuple2;
import scala.collection.Iterable;
import scala.collection.Iterator;

/**
 * The calls that differ between Spark's releases, and between its builds for Scala 2.12 and 2.13.
 *
 * <p>{@code Seq} is another interface in each Scala, and the JVM links a method by its result's type too. So a method
 * that returns one is called by name. The Spark suite checks that the rest of the adapter links as it is.
 */
final class Compatibility {
    private Compatibility() {}

    static List<StageInfo> stages(SparkListenerJobStart event) {
        return list(call(event, "stageInfos"));
    }

    static List<RDDInfo> rdds(StageInfo stage) {
        return list(call(stage, "rddInfos"));
    }

    static List<Integer> parents(StageInfo stage) {
        return list(call(stage, "parentIds"));
    }

    /** The variables that give executors the passwords for RPC over SSL, which Spark 3.5 does not have. */
    static Map<String, String> sslPasswords(SecurityManager security, String version) {
        return version.startsWith("3.") ? Map.of() : map(call(security, "getEnvironmentForSslRpcPasswords"));
    }

    /** Scala's own converters are in another package in each version. */
    static <T> List<T> list(Iterable<T> items) {
        List<T> list = new ArrayList<>();
        for (Iterator<T> rest = items.iterator(); rest.hasNext(); ) {
            list.add(rest.next());
        }
        return list;
    }

    static <K, V> Map<K, V> map(Iterable<Tuple2<K, V>> entries) {
        Map<K, V> map = new HashMap<>();
        list(entries).forEach(entry -> map.put(entry._1(), entry._2()));
        return map;
    }

    @SuppressWarnings("unchecked")
    private static <T> Iterable<T> call(Object target, String method) {
        try {
            return (Iterable<T>) target.getClass().getMethod(method).invoke(target);
        } catch (ReflectiveOperationException error) {
            throw new IllegalStateException("cannot call " + target.getClass().getName() + "." + method, error);
        }
    }
}
