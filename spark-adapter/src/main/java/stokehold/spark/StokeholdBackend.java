package stokehold.spark;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.spark.SparkContext;
import org.apache.spark.resource.ResourceProfile;
import org.apache.spark.rpc.RpcAddress;
import org.apache.spark.rpc.RpcEndpointAddress;
import org.apache.spark.scheduler.ExecutorDecommissionInfo;
import org.apache.spark.scheduler.ExecutorExited;
import org.apache.spark.scheduler.SchedulerBackend;
import org.apache.spark.scheduler.TaskSchedulerImpl;
import org.apache.spark.scheduler.cluster.CoarseGrainedSchedulerBackend;
import org.apache.spark.scheduler.cluster.SchedulerBackendUtils;
import scala.Option;
import scala.concurrent.Future;

/** Spark's side of the bargain: it passes on the totals that Spark wants, and tells Spark why executors went. */
final class StokeholdBackend extends CoarseGrainedSchedulerBackend {
    private final TaskSchedulerImpl scheduler;
    private final SparkContext context;
    private final Driver driver;
    private final Allocator allocator;
    private final Reporter reporter;
    /** With the time, because event logs are named after it and every cluster counts its applications from 1. */
    private final String id;
    private final int initialExecutors;
    private final Map<String, ExecutorExited> losses = new ConcurrentHashMap<>();
    private final AtomicBoolean failed = new AtomicBoolean();
    private final AtomicBoolean stopping = new AtomicBoolean();

    private StokeholdBackend(TaskSchedulerImpl scheduler, SparkContext context, Driver driver) {
        super(scheduler, context.env().rpcEnv());
        this.scheduler = scheduler;
        this.context = context;
        this.driver = driver;
        this.allocator = new Allocator(driver.manager(), driver.application());
        this.reporter = driver.newReporter();
        this.id = driver.application() + "_" + context.startTime();
        this.initialExecutors = SchedulerBackendUtils.getInitialTargetExecutorNumber(
            conf(), SchedulerBackendUtils.DEFAULT_NUMBER_EXECUTORS());
    }

    static SchedulerBackend create(TaskSchedulerImpl scheduler, SparkContext context, String master) {
        // Nodes run none, and executors would die looking for it.
        context.conf().set("spark.shuffle.service.enabled", "false");
        Driver driver = ContainedDriver.of(System.getenv(), context.conf())
            .orElseGet(() -> ExternalDriver.attach(master, System.getenv(), context.conf()));
        return new StokeholdBackend(scheduler, context, driver);
    }

    @Override
    public String applicationId() {
        return id;
    }

    @Override
    public void start() {
        super.start();
        warn();
        driver.start(this::fail);
        context.listenerBus().addToQueue(reporter, "stokehold");
        reporter.start(context.uiWebUrl());
        allocator.want(List.of(group(context.resourceProfileManager().defaultResourceProfile(), initialExecutors)));
        allocator.start(this::hear, refusal -> {
            // A driver that has ended hears so from its heartbeat, with the reason.
            if (!refusal.isGone()) {
                fail("Stokehold refused to start executors: " + refusal.getMessage());
            }
        });
    }

    /** Not through the log, which many jobs turn down. */
    private void warn() {
        String foreign = "spark\\.(kubernetes\\.(?!memoryOverheadFactor$)|yarn\\.(?!queue$|appMasterEnv\\.)).*";
        driver.untranslated().stream().filter(name -> name.matches(foreign)).sorted().forEach(name ->
            System.err.println("stokehold: warning: " + name + " has no effect here"));
        if (!context.env().securityManager().isAuthenticationEnabled()) {
            System.err.println("stokehold: warning: whoever reaches this driver or its executors can run code in them;"
                + " set spark.authenticate=true and spark.authenticate.secret");
        }
    }

    /** By default the first job waits only for the executors that are sure to come. */
    @Override
    public boolean sufficientResourcesRegistered() {
        double enough = conf().contains("spark.scheduler.minRegisteredResourcesRatio")
            ? initialExecutors * minRegisteredRatio()
            : Math.min(initialExecutors, Math.max(1, driver.minExecutors()));
        return totalRegisteredExecutors().get() >= enough;
    }

    @Override
    public Future<Object> doRequestTotalExecutors(scala.collection.immutable.Map<ResourceProfile, Object> totals) {
        List<ExecutorGroup> groups = new ArrayList<>();
        Compatibility.map(totals).forEach((profile, total) -> groups.add(group(profile, (Integer) total)));
        allocator.want(groups);
        return Future.successful(true);
    }

    @Override
    public Future<Object> doKillExecutors(scala.collection.Seq<String> executors) {
        allocator.release(Compatibility.list(executors));
        return Future.successful(true);
    }

    /** This is the one that overrides Spark's method where Spark is built for Scala 2.13. */
    public Future<Object> doKillExecutors(scala.collection.immutable.Seq<String> executors) {
        return doKillExecutors((scala.collection.Seq<String>) executors);
    }

    private ExecutorGroup group(ResourceProfile profile, int count) {
        Map<String, String> env = Compatibility.map(context.executorEnvs());
        env.putAll(Compatibility.sslPasswords(context.env().securityManager(), context.version()));
        env.put("SPARK_DRIVER_RELEASE", release());
        String secret = context.env().securityManager().getSecretKey();
        // Every container has the application's own secret already.
        if (secret != null && !secret.equals(System.getenv("STOKE_APP_SECRET"))) {
            env.put("_SPARK_AUTH_SECRET", secret);
        }
        String driverUrl = new RpcEndpointAddress(
            conf().get("spark.driver.host"), conf().getInt("spark.driver.port", 0), ENDPOINT_NAME()).toString();
        // The default profile only repeats the settings, with defaults that know nothing of the spec.
        boolean isDefault = profile.id() == ResourceProfile.DEFAULT_RESOURCE_PROFILE_ID();
        return new ExecutorCommand(conf(), id, driverUrl, driver.executorSize(), env)
            .group(profile.id(), isDefault ? Map.of() : profile.executorResourcesJMap(), count);
    }

    /** Executors must have the same, which executor.sh checks. */
    private String release() {
        String scalaVersion = scala.util.Properties.versionNumberString();
        return ("Spark " + context.version() + " for Scala " + scalaVersion).replaceAll("(\\d+\\.\\d+)\\S*", "$1");
    }

    private void hear(Ledger.News news) {
        for (Ledger.Loss loss : news.losses) {
            ExecutorExited reason = new ExecutorExited(loss.code, loss.causedByApp, loss.message);
            losses.put(loss.executor, reason);
            removeExecutor(loss.executor, reason);
        }
        news.leaving.forEach(this::giveBack);
    }

    /** Lets an executor that has notice finish its tasks. If Spark is set to move its blocks, it leaves by itself. */
    private void giveBack(String executor) {
        boolean leavesByItself = conf().getBoolean("spark.decommission.enabled", false);
        if (isExecutorActive(executor)) {
            decommissionExecutor(executor, new ExecutorDecommissionInfo("it has notice", Option.empty()), false, false);
        }
        if (!leavesByItself && !scheduler.isExecutorBusy(executor)) {
            allocator.release(List.of(executor));
        }
    }

    /** Fails the running jobs, and stops the context so that later ones fail too. */
    private void fail(String message) {
        if (stopping.get() || failed.getAndSet(true)) {
            return;
        }
        System.err.println("stokehold: " + message);
        try {
            scheduler.error(message);
        } catch (Exception noJobWasRunning) {
            log().debug("no job to fail", noJobWasRunning);
        }
        context.stopInNewThread();
    }

    @Override
    public void stop() {
        stop(0);
    }

    @Override
    public void stop(int exitCode) {
        if (stopping.getAndSet(true)) {
            return;
        }
        allocator.wantNoMore();
        try {
            super.stop();
        } finally {
            allocator.releaseAll();
            reporter.stop();
            driver.stop(exitCode == 0 && failed.get() ? 1 : exitCode);
        }
    }

    /** The superclass's constructor calls this, before any field here is set. */
    @Override
    public DriverEndpoint createDriverEndpoint() {
        return new Endpoint();
    }

    private final class Endpoint extends DriverEndpoint {
        Endpoint() {
            StokeholdBackend.this.super();
        }

        /** A dropped connection says nothing of whose fault it was, so its tasks wait for the manager's word. */
        @Override
        public void onDisconnected(RpcAddress address) {
            Option<String> executor = addressToExecutorId().get(address);
            if (executor.isDefined() && disableExecutor(executor.get())) {
                // The word may have come before the executor had registered.
                ExecutorExited reason = losses.get(executor.get());
                if (reason != null) {
                    StokeholdBackend.this.removeExecutor(executor.get(), reason);
                }
            }
        }
    }
}
