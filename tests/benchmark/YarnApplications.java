import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import java.util.Set;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;

/**
 * A real resource manager and two node managers on loopback, driven through the standard streams.
 *
 * <p>It prints "ready". Then for each line "COUNT COMMAND" it submits that many applications whose master is the
 * command, and prints "ended" once they all have.
 */
public final class YarnApplications {
  /** A master that is no JVM never unregisters, so YARN calls it failed. That spares YARN a JVM's start. */
  private static final Set<YarnApplicationState> ENDED =
      EnumSet.of(YarnApplicationState.FINISHED, YarnApplicationState.FAILED, YarnApplicationState.KILLED);

  private YarnApplications() {}

  public static void main(String[] args) throws Exception {
    // The cluster's threads would keep a failed run alive.
    Thread.currentThread().setUncaughtExceptionHandler((thread, failure) -> {
      failure.printStackTrace();
      System.exit(1);
    });
    try (var cluster = new MiniYARNCluster("benchmark", 2, 1, 1);
        var client = YarnClient.createYarnClient()) {
      cluster.init(settings());
      cluster.start();
      if (!cluster.waitForNodeManagersToConnect(60_000)) {
        throw new IllegalStateException("the node managers did not register");
      }
      client.init(cluster.getConfig());
      client.start();
      System.out.println("ready");

      var orders = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
      for (String order = orders.readLine(); order != null; order = orders.readLine()) {
        String[] countAndCommand = order.split(" ", 2);
        run(client, Integer.parseInt(countAndCommand[0]), countAndCommand[1]);
        System.out.println("ended");
      }
    }
    System.exit(0);
  }

  /** Lifts the limits that would hold small applications back. The nodes' heartbeat stays at its second. */
  private static YarnConfiguration settings() {
    var settings = new YarnConfiguration();
    settings.set("yarn.scheduler.capacity.root.queues", "default");
    settings.setInt("yarn.scheduler.capacity.root.default.capacity", 100);
    settings.setInt("yarn.scheduler.capacity.maximum-am-resource-percent", 1);
    settings.setInt("yarn.scheduler.capacity.per-node-heartbeat.maximum-offswitch-assignments", 100);
    settings.setInt(YarnConfiguration.RM_SCHEDULER_MINIMUM_ALLOCATION_MB, 512);
    settings.setInt(YarnConfiguration.YARN_MINICLUSTER_NM_PMEM_MB, 8192);
    settings.setInt(YarnConfiguration.YARN_CLIENT_APPLICATION_CLIENT_PROTOCOL_POLL_INTERVAL_MS, 1);
    settings.setBoolean(YarnConfiguration.NM_DISK_HEALTH_CHECK_ENABLE, false);
    settings.setBoolean(YarnConfiguration.AM_SCHEDULING_NODE_BLACKLISTING_ENABLED, false);
    return settings;
  }

  private static void run(YarnClient client, int count, String command) throws Exception {
    List<ApplicationId> submitted = new ArrayList<>();
    while (submitted.size() < count) {
      var application = client.createApplication().getApplicationSubmissionContext();
      application.setAMContainerSpec(ContainerLaunchContext.newInstance(null, null, List.of(command), null, null, null));
      application.setResource(Resource.newInstance(512, 1));
      application.setMaxAppAttempts(1);
      submitted.add(client.submitApplication(application));
    }
    for (ApplicationId id : submitted) {
      while (!ENDED.contains(client.getApplicationReport(id).getYarnApplicationState())) {
        Thread.sleep(10);
      }
    }
  }
}
