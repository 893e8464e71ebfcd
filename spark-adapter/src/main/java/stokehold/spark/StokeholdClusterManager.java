package stokehold.spark;

import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.ExternalClusterManager;
import org.apache.spark.scheduler.SchedulerBackend;
import org.apache.spark.scheduler.TaskScheduler;
import org.apache.spark.scheduler.TaskSchedulerImpl;

/**
 * What Spark loads for a master URL that starts with {@code spark-stoke://}.
 *
 * <p>It is compiled for Java 8, and touches no other class of the adapter until it has checked the versions.
 */
public final class StokeholdClusterManager implements ExternalClusterManager {
    @Override
    public boolean canCreate(String master) {
        return master.startsWith(ExternalDriver.SCHEME);
    }

    @Override
    public TaskScheduler createTaskScheduler(SparkContext context, String master) {
        requireSupported(context.version(), System.getProperty("java.specification.version"));
        return new TaskSchedulerImpl(context);
    }

    /** The supervisor of a driver in a container checks for the same releases of Spark. */
    static void requireSupported(String spark, String java) {
        if (!spark.matches("(3\\.5|4)\\..*")) {
            throw new IllegalStateException("this is Spark " + spark + ", and Stokehold runs Spark 3.5 and 4.x");
        }
        if (java.matches("1\\..*|9|10")) {
            throw new IllegalStateException(
                "this is Java " + java + ", and Stokehold runs Spark on Java 11 or later; set JAVA_HOME");
        }
    }

    @Override
    public SchedulerBackend createSchedulerBackend(SparkContext context, String master, TaskScheduler scheduler) {
        return StokeholdBackend.create((TaskSchedulerImpl) scheduler, context, master);
    }

    @Override
    public void initialize(TaskScheduler scheduler, SchedulerBackend backend) {
        ((TaskSchedulerImpl) scheduler).initialize(backend);
    }
}
