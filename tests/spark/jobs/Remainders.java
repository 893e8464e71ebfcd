import java.nio.file.Files;
import java.nio.file.Path;
import java.util.TreeMap;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/**
 * An ordinary Spark job: sums 0 to 999 by their remainder, with a shuffle. It fails if told to "throw".
 * Given a folder, each reducer says that it has begun, and waits there for the file "go".
 */
public final class Remainders {
    private Remainders() {}

    public static void main(String[] args) {
        String argument = args.length > 0 ? args[0] : "";
        try (JavaSparkContext spark = new JavaSparkContext()) {
            var sums = spark.parallelize(IntStream.range(0, 1000).boxed().collect(Collectors.toList()), 4)
                .mapToPair(n -> new Tuple2<>(n % 3, n))
                .reduceByKey(Integer::sum, 3)
                .filter(sum -> pass(argument, sum._1()));
            System.out.println(new TreeMap<>(sums.collectAsMap()));
        }
    }

    private static boolean pass(String argument, int key) throws Exception {
        if (argument.equals("throw")) {
            throw new IllegalStateException("the boiler burst");
        }
        if (!argument.isEmpty()) {
            Files.writeString(Path.of(argument, "began-" + System.getenv("STOKE_CONTAINER_ID")), "" + key);
            while (!Files.exists(Path.of(argument, "go"))) {
                Thread.sleep(50);
            }
        }
        return true;
    }
}
