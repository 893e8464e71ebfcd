package stokehold.spark;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import org.apache.spark.SparkConf;
import org.apache.spark.resource.ExecutorResourceRequest;
import org.apache.spark.resource.ResourceProfile;
import scala.Tuple2;

/** Turns Spark's settings into the size, command line and environment of executors. */
final class ExecutorCommand {
    private static final long MIB = 1 << 20;
    private static final String SCRIPT = script();

    private final SparkConf conf;
    private final String applicationId;
    private final String driverUrl;
    private final ExecutorGroup.Resources spec;
    private final Map<String, String> env;

    ExecutorCommand(
        SparkConf conf, String applicationId, String driverUrl, ExecutorGroup.Resources spec, Map<String, String> env
    ) {
        this.conf = conf;
        this.applicationId = applicationId;
        this.driverUrl = driverUrl;
        this.spec = spec;
        this.env = env;
    }

    /** {@code requests} are a resource profile's, and the settings fill in what they leave open. */
    ExecutorGroup group(int profile, Map<String, ExecutorResourceRequest> requests, int count) {
        // What was submitted, and so goes with the spec's CPU. The job's own code may have asked for more since.
        long slots = Long.getLong("spark.executor.cores", spec.slots());
        long cores = amount(requests, ResourceProfile.CORES()).orElse(conf.getLong("spark.executor.cores", slots));
        long heap = amount(requests, ResourceProfile.MEMORY()).orElse(conf.getSizeAsMb("spark.executor.memory", "1g"));
        long memory = heap + besideTheHeap(heap, requests);
        // The spec's own size may hold more than Spark knows of, such as a GPU.
        ExecutorGroup.Resources resources = cores == slots && spec.hasMebibytes(memory)
            ? null
            : new ExecutorGroup.Resources(cores == slots ? spec.cpu : Long.toString(cores), memory + "Mi");

        List<String> command = List.of("bash", "-c", SCRIPT, "spark-executor", "--driver-url", driverUrl,
            "--cores", Long.toString(cores), "--app-id", applicationId, "--resourceProfileId", String.valueOf(profile));
        Map<String, String> variables = new TreeMap<>(env);
        variables.put("SPARK_EXECUTOR_MEMORY", heap + "m");
        variables.put("SPARK_EXECUTOR_OPTS", javaOptions());
        setting("spark.executor.extraClassPath").ifPresent(path -> variables.put("SPARK_EXECUTOR_CLASSPATH", path));
        setting("spark.executor.extraLibraryPath").ifPresent(path -> variables.put("SPARK_LIBRARY_PATH", path));
        return new ExecutorGroup(applicationId + "-profile-" + profile, count, resources, command, variables);
    }

    /** In MiB, by Spark's rules. The manager books the guaranteed executors by the same. */
    private long besideTheHeap(long heap, Map<String, ExecutorResourceRequest> requests) {
        double factor = conf.getDouble(
            "spark.executor.memoryOverheadFactor", conf.getDouble("spark.kubernetes.memoryOverheadFactor", 0.1));
        long usual = Math.max((long) (heap * factor), conf.getSizeAsMb("spark.executor.minMemoryOverhead", "384m"));
        long offHeap = conf.getBoolean("spark.memory.offHeap.enabled", false)
            ? conf.getSizeAsBytes("spark.memory.offHeap.size", "0") / MIB
            : 0;
        return amount(requests, ResourceProfile.OVERHEAD_MEM())
                .orElse(conf.getSizeAsMb("spark.executor.memoryOverhead", usual + "m"))
            + amount(requests, ResourceProfile.OFFHEAP_MEM()).orElse(offHeap)
            + amount(requests, ResourceProfile.PYSPARK_MEM())
                .orElse(conf.getSizeAsMb("spark.executor.pyspark.memory", "0"));
    }

    /** An executor asks the driver for its settings, so it needs only those that govern that connection. */
    private String javaOptions() {
        String given = setting("spark.executor.defaultJavaOptions").map(defaults -> defaults + " ").orElse("")
            + conf.get("spark.executor.extraJavaOptions", "");
        StringBuilder options = new StringBuilder(given.replace("{{APP_ID}}", applicationId));
        for (Tuple2<String, String> setting : conf.getAll()) {
            if (SparkConf.isExecutorStartupConf(setting._1())) {
                String option = "-D" + setting._1() + "=" + setting._2();
                options.append(" \"").append(option.replace("\\", "\\\\").replace("\"", "\\\"")).append('"');
            }
        }
        return options.toString();
    }

    private Optional<String> setting(String name) {
        return Optional.ofNullable(conf.get(name, null));
    }

    private static Optional<Long> amount(Map<String, ExecutorResourceRequest> requests, String name) {
        return Optional.ofNullable(requests.get(name)).map(ExecutorResourceRequest::amount);
    }

    private static String script() {
        try (InputStream script = ExecutorCommand.class.getResourceAsStream("executor.sh")) {
            return new String(script.readAllBytes(), StandardCharsets.UTF_8);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
