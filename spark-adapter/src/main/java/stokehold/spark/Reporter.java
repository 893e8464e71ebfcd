package stokehold.spark;

import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import org.apache.spark.TaskEndReason;
import org.apache.spark.TaskFailedReason;
import org.apache.spark.executor.TaskMetrics;
import org.apache.spark.scheduler.JobFailed;
import org.apache.spark.scheduler.JobResult;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerJobEnd;
import org.apache.spark.scheduler.SparkListenerJobStart;
import org.apache.spark.scheduler.SparkListenerStageCompleted;
import org.apache.spark.scheduler.SparkListenerStageSubmitted;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.scheduler.SparkListenerTaskStart;
import org.apache.spark.scheduler.StageInfo;
import org.apache.spark.scheduler.TaskInfo;
import org.apache.spark.storage.RDDInfo;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import scala.Option;

/** Hears Spark's events, and sends the manager a {@link History} of them. A failure here never harms the job. */
final class Reporter extends SparkListener {
    private static final Logger LOG = LoggerFactory.getLogger(Reporter.class);
    private static final long PERIOD_MILLIS = 500;
    /** Spark counts from 0 in each context, so a later context of one driver starts past the ids of the earlier. */
    private static final long IDS_PER_CONTEXT = 1_000_000_000;

    private final Driver driver;
    private final History history;
    private final long base;
    /** The shuffle of each map stage that a running job lists, and the stage that last wrote each shuffle. */
    private final Map<Integer, Map<Integer, Integer>> shufflesByJob = new HashMap<>();
    private final Map<Integer, Long> writers = new HashMap<>();
    private Thread sender;
    private volatile ObjectNode inFlight;

    /** The contexts of one driver share a history. {@code context} counts the earlier ones. */
    Reporter(Driver driver, History history, int context) {
        this.driver = driver;
        this.history = history;
        this.base = context * IDS_PER_CONTEXT;
    }

    void start(Option<String> uiUrl) {
        change(rows -> rows.uiAt(uiUrl.getOrElse(() -> null)));
        sender = Threads.start("stokehold-history", () -> {
            while (true) {
                inFlight = next().orElse(null);
                try {
                    if (inFlight != null) {
                        driver.manager().callUntilAnswered("POST", route(), inFlight);
                    }
                } catch (Manager.Refusal refusal) {
                    LOG.debug("the manager refused a report", refusal);
                }
                inFlight = null;
                Thread.sleep(PERIOD_MILLIS);
            }
        });
    }

    /** Spark has drained its listeners by the time that it stops its backend. */
    void stop() {
        if (sender == null) {
            return;
        }
        sender.interrupt();
        try {
            sender.join();
            for (var report = Optional.ofNullable(inFlight).or(this::next); report.isPresent(); report = next()) {
                driver.manager().call("POST", route(), report.get());
            }
        } catch (IOException error) {
            LOG.debug("cannot send the last report", error);
        } catch (InterruptedException interrupt) {
            Thread.currentThread().interrupt();
        }
    }

    @Override
    public void onJobStart(SparkListenerJobStart event) {
        List<StageInfo> stages = Compatibility.stages(event);
        shufflesByJob.put(event.jobId(), stages.stream().filter(stage -> stage.shuffleDepId().isDefined())
            .collect(Collectors.toMap(StageInfo::stageId, stage -> (Integer) stage.shuffleDepId().get(), (a, b) -> a)));
        String name = stages.stream().max(Comparator.comparing(StageInfo::stageId)).map(StageInfo::name).orElse("job");
        var ids = stages.stream().map(stage -> base + stage.stageId()).collect(Collectors.toSet());
        change(rows -> rows.jobStarted(base + event.jobId(), name, ids, event.time()));
    }

    @Override
    public void onJobEnd(SparkListenerJobEnd event) {
        shufflesByJob.remove(event.jobId());
        JobResult result = event.jobResult();
        String error = result instanceof JobFailed ? ((JobFailed) result).exception().toString() : null;
        change(rows -> rows.jobEnded(base + event.jobId(), end(event.time(), error)));
    }

    @Override
    public void onStageSubmitted(SparkListenerStageSubmitted event) {
        StageInfo stage = event.stageInfo();
        long id = base + stage.stageId();
        if (stage.shuffleDepId().isDefined()) {
            writers.put((Integer) stage.shuffleDepId().get(), id);
        }
        List<String> operators = Compatibility.rdds(stage).stream().sorted(Comparator.comparing(RDDInfo::id))
            .map(rdd -> rdd.scope().isDefined() && !rdd.callSite().startsWith(rdd.scope().get().name())
                ? rdd.scope().get().name()
                : rdd.callSite())
            .distinct().collect(Collectors.toList());
        List<Long> parents = Compatibility.parents(stage).stream().map(this::writerFor).collect(Collectors.toList());
        long at = (Long) stage.submissionTime().getOrElse(() -> (Object) System.currentTimeMillis());
        change(rows ->
            rows.stageStarted(new History.StageStart(id, stage.name(), operators, parents, stage.numTasks(), at)));
    }

    /** Spark gives a shuffle a new stage in each job, and skips it if an earlier one has written the data. */
    private long writerFor(int stage) {
        return shufflesByJob.values().stream().filter(shuffles -> shuffles.containsKey(stage)).findAny()
            .map(shuffles -> writers.get(shuffles.get(stage))).orElse(base + stage);
    }

    @Override
    public void onStageCompleted(SparkListenerStageCompleted event) {
        StageInfo stage = event.stageInfo();
        long at = (Long) stage.completionTime().getOrElse(() -> (Object) System.currentTimeMillis());
        change(rows -> rows.stageEnded(base + stage.stageId(), end(at, stage.failureReason().getOrElse(() -> null))));
    }

    @Override
    public void onTaskStart(SparkListenerTaskStart event) {
        change(rows -> rows.taskStarted(task(event.stageId(), event.taskInfo())));
    }

    @Override
    public void onTaskEnd(SparkListenerTaskEnd event) {
        TaskEndReason reason = event.reason();
        // This is news of a task that succeeded earlier: its output has been lost.
        if (reason == org.apache.spark.Resubmitted$.MODULE$) {
            return;
        }
        TaskInfo info = event.taskInfo();
        String error = reason instanceof TaskFailedReason ? ((TaskFailedReason) reason).toErrorString() : null;
        History.End end =
            info.killed() ? new History.End("stopped", info.finishTime(), error) : end(info.finishTime(), error);
        Map<String, Long> metrics = new HashMap<>();
        metrics.put("timeMicros", 1000 * Math.max(0, info.finishTime() - info.launchTime()));
        TaskMetrics m = event.taskMetrics();
        if (m != null) {
            metrics.put("recordsRead", m.inputMetrics().recordsRead() + m.shuffleReadMetrics().recordsRead());
            metrics.put("recordsWritten",
                m.outputMetrics().recordsWritten() + m.shuffleWriteMetrics().recordsWritten());
            metrics.put("shuffleReadBytes", m.shuffleReadMetrics().totalBytesRead());
            metrics.put("shuffleWrittenBytes", m.shuffleWriteMetrics().bytesWritten());
            metrics.put("spilledBytes", m.diskBytesSpilled());
        }
        change(rows -> rows.taskEnded(task(event.stageId(), info), end, metrics));
    }

    private History.Task task(int stage, TaskInfo info) {
        String container = driver.container().replaceFirst("\\d+$", info.executorId());
        return new History.Task(base + info.taskId(), base + stage, info.partitionId(), container, info.launchTime());
    }

    private static History.End end(long at, String error) {
        return new History.End(error == null ? "succeeded" : "failed", at, error);
    }

    private void change(Consumer<History> change) {
        synchronized (history) {
            change.accept(history);
        }
    }

    private Optional<ObjectNode> next() {
        synchronized (history) {
            return history.report();
        }
    }

    private String route() {
        return "applications/" + driver.application() + "/history";
    }
}
