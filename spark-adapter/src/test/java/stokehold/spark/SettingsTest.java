package stokehold.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.Map;
import org.apache.spark.SparkConf;
import org.apache.spark.resource.ExecutorResourceRequests;
import org.junit.jupiter.api.Test;

class SettingsTest {
    private final SparkConf conf = new SparkConf(false);

    private ExecutorCommand command(String cpu, String memory) {
        return new ExecutorCommand(conf, "app-1_0", "spark://d", new ExecutorGroup.Resources(cpu, memory), Map.of());
    }

    private long bookedMebibytes() {
        return Long.parseLong(command("1", "4Mi").group(0, Map.of(), 1).resources.memory.replace("Mi", ""));
    }

    /** The manager's own test has the same figures. */
    @Test
    void sparksOverheadComesOnTopOfTheHeap() {
        assertEquals(1408, bookedMebibytes());
        conf.set("spark.kubernetes.memoryOverheadFactor", "0.4");
        assertEquals(1433, bookedMebibytes());
        conf.set("spark.executor.memory", "10G").set("spark.executor.memoryOverheadFactor", "0.1");
        assertEquals(11264, bookedMebibytes());
        conf.set("spark.executor.memory", "2000m").set("spark.executor.memoryOverheadFactor", "0.4");
        assertEquals(2800, bookedMebibytes());
        conf.set("spark.executor.memory", "1024").set("spark.executor.memoryOverhead", "1G")
            .set("spark.memory.offHeap.enabled", "true").set("spark.memory.offHeap.size", "1073741824")
            .set("spark.executor.pyspark.memory", "100");
        assertEquals(3172, bookedMebibytes());
    }

    @Test
    void theSpecsSizeHoldsUntilTheJobOrAProfileAsksForAnother() {
        assertNull(command("500m", "1408Mi").group(0, Map.of(), 1).resources);
        assertNull(command("500m", Long.toString(1408L << 20)).group(0, Map.of(), 1).resources);
        ExecutorCommand command = command("500m", "1Gi");
        assertEquals(new ExecutorGroup.Resources("500m", "1408Mi"), command.group(0, Map.of(), 1).resources);
        var profile = new ExecutorResourceRequests().cores(4).memory("2g").requestsJMap();
        assertEquals(new ExecutorGroup.Resources("4", "2432Mi"), command.group(1, profile, 1).resources);
    }

    @Test
    void anExecutorsCommandLineHasWhatItNeedsToConnectAndNoSecret() {
        conf.set("spark.authenticate.secret", "hidden").set("spark.sql.shuffle.partitions", "7")
            .set("spark.rpc.x", "a \"b\"").set("spark.executor.extraJavaOptions", "-Dlog={{APP_ID}}");
        assertEquals("-Dlog=app-1_0 \"-Dspark.rpc.x=a \\\"b\\\"\"",
            command("1", "1Gi").group(0, Map.of(), 1).env.get("SPARK_EXECUTOR_OPTS"));
    }

    @Test
    void anUnsupportedSparkOrJavaIsNamedWithTheSupportedOnes() {
        StokeholdClusterManager.requireSupported("3.5.1-amzn-0", "11");
        StokeholdClusterManager.requireSupported("4.0.0", "21");
        for (String spark : new String[] {"3.4.4", "3.50.0", "5.0.0"}) {
            assertEquals("this is Spark " + spark + ", and Stokehold runs Spark 3.5 and 4.x", refusal(spark, "17"));
        }
        assertEquals("this is Java 1.8, and Stokehold runs Spark on Java 11 or later; set JAVA_HOME",
            refusal("3.5.0", "1.8"));
    }

    private static String refusal(String spark, String java) {
        return assertThrows(IllegalStateException.class, () -> StokeholdClusterManager.requireSupported(spark, java))
            .getMessage();
    }

    @Test
    void aDriverOutsideTheClusterSendsOnlyTheSettingsThatShapeItsApplication() {
        conf.setAppName("shell").set("spark.executor.memory", "2g").set("spark.hadoop.fs.s3a.secret.key", "hidden")
            .set("spark.kubernetes.authenticate.oauthToken", "hidden").set("spark.kubernetes.container.image", "s");
        assertEquals(Map.of("spark.executor.memory", "2g", "spark.kubernetes.container.image", "s"),
            ExternalDriver.spec(conf).get("conf"));
        assertEquals("http://host:7337", ExternalDriver.urlOf("spark-stoke://host:7337"));
        assertEquals("https://host", ExternalDriver.urlOf("spark-stoke://https://host"));
    }
}
