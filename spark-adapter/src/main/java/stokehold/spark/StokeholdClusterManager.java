package stokehold.spark;

import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.ExternalClusterManager;
import org.apache.spark.scheduler.SchedulerBackend;
import org.apache.spark.scheduler.TaskScheduler;
import org.apache.spark.scheduler.TaskSchedulerImpl;

/** What Spark loads for a master URL that starts with {@code spark-stoke://}. */
public final class StokeholdClusterManager implements ExternalClusterManager {
    static final String SCHEME = "spark-stoke://";

    @Override
    public boolean canCreate(String master) {
        return master.startsWith(SCHEME);
    }

    @Override
    public TaskScheduler createTaskScheduler(SparkContext context, String master) {
        return new TaskSchedulerImpl(context);
    }

    @Override
    public SchedulerBackend createSchedulerBackend(SparkContext context, String master, TaskScheduler scheduler) {
        // Nodes run none, and executors would die looking for it.
        context.conf().set("spark.shuffle.service.enabled", "false");
        Driver driver = ContainedDriver.of(System.getenv(), context.conf())
            .orElseGet(() -> ExternalDriver.attach(master, System.getenv(), context.conf()));
        return new StokeholdBackend((TaskSchedulerImpl) scheduler, context, driver);
    }

    @Override
    public void initialize(TaskScheduler scheduler, SchedulerBackend backend) {
        ((TaskSchedulerImpl) scheduler).initialize(backend);
    }
}
