package stokehold.spark;

import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;

/** Jobs, stages and tasks as the manager's rows. It keeps only what is running or unsent, and does no I/O. */
final class History {
    private static final int MAX_ROWS = 2000;
    private static final int MAX_TEXT = 2000;
    /** A stage's quartiles come from this many of its tasks. */
    private static final int SAMPLE = 1000;

    private final ObjectNode totals = Manager.JSON.createObjectNode();
    private final Map<Long, Job> jobs = new LinkedHashMap<>();
    private final Map<Long, Stage> stages = new HashMap<>();
    private final Map<Long, ObjectNode> unsentJobs = new LinkedHashMap<>();
    private final Map<Long, Stage> unsentStages = new LinkedHashMap<>();
    private final Map<Long, ObjectNode> unsentTasks = new LinkedHashMap<>();
    private String unsentUiUrl;
    private long sequence;

    /** How a job, a stage or a task ended. */
    static final class End {
        final String state;
        final long at;
        final String error;

        End(String state, long at, String error) {
            this.state = state;
            this.at = at;
            this.error = error;
        }
    }

    static final class StageStart {
        final long id;
        final String name;
        final List<String> operators;
        final List<Long> parents;
        final int tasks;
        final long at;

        StageStart(long id, String name, List<String> operators, List<Long> parents, int tasks, long at) {
            this.id = id;
            this.name = name;
            this.operators = operators;
            this.parents = parents;
            this.tasks = tasks;
            this.at = at;
        }
    }

    static final class Task {
        final long id;
        final long stage;
        final int partition;
        final String container;
        final long startedAt;

        Task(long id, long stage, int partition, String container, long startedAt) {
            this.id = id;
            this.stage = stage;
            this.partition = partition;
            this.container = container;
            this.startedAt = startedAt;
        }
    }

    private static final class Job {
        final ObjectNode row;
        final Set<Long> stages;

        Job(ObjectNode row, Set<Long> stages) {
            this.row = row;
            this.stages = stages;
        }
    }

    private static final class Stage {
        private final ObjectNode row = Manager.JSON.createObjectNode();
        private final List<Job> jobs = new ArrayList<>();
        private final Set<Integer> done = new HashSet<>();
        private final Sample micros = new Sample(SAMPLE);
        private final Sample records = new Sample(SAMPLE);
    }

    void uiAt(String url) {
        unsentUiUrl = url;
    }

    void jobStarted(long id, String name, Set<Long> stageIds, long at) {
        ObjectNode row = Manager.JSON.createObjectNode().put("id", id).put("name", clip(name));
        row.put("state", "running").put("startedAt", time(at));
        jobs.put(id, new Job(row, stageIds));
        unsentJobs.put(id, row);
        count(List.of(totals), "jobs", "total", 1);
        count(List.of(totals), "jobs", "running", 1);
    }

    void jobEnded(long id, End end) {
        Job job = jobs.remove(id);
        if (job != null) {
            unsentJobs.put(id, end(job.row, end));
            countEnd(List.of(totals), "jobs", end.state);
            stages.values().removeIf(this::isOver);
        }
    }

    void stageStarted(StageStart start) {
        Stage stage = stages.get(start.id);
        if (stage == null) {
            stage = new Stage();
            jobs.values().stream().filter(job -> job.stages.contains(start.id)).forEach(stage.jobs::add);
            if (stage.jobs.isEmpty()) {
                return;
            }
            stages.put(start.id, stage);
            stage.row.put("id", start.id).put("name", clip(start.name)).put("startedAt", time(start.at));
            stage.row.set("job", stage.jobs.get(0).row.get("id"));
            stage.row.set("operators", Manager.JSON.valueToTree(start.operators));
            stage.row.set("parents", Manager.JSON.valueToTree(start.parents));
            count(above(stage), "stages", "total", 1);
            count(andAbove(stage), "tasks", "total", start.tasks);
        } else {
            count(above(stage), "stages", stage.row.get("state").asText(), -1);
        }
        stage.row.put("state", "running").put("attempts", stage.row.path("attempts").asInt() + 1);
        stage.row.remove(List.of("endedAt", "error"));
        count(above(stage), "stages", "running", 1);
        changed(stage);
    }

    void stageEnded(long id, End end) {
        Stage stage = stages.get(id);
        if (stage != null && stage.row.get("state").asText().equals("running")) {
            end(stage.row, end);
            countEnd(above(stage), "stages", end.state);
            changed(stage);
        }
    }

    void taskStarted(Task task) {
        Stage stage = stages.get(task.stage);
        if (stage != null) {
            count(andAbove(stage), "tasks", "running", 1);
            offer(task, row(task).put("state", "running"));
            changed(stage);
        }
    }

    /** {@code metrics} are by the manager's names. */
    void taskEnded(Task task, End end, Map<String, Long> metrics) {
        Stage stage = stages.get(task.stage);
        if (stage == null) {
            return;
        }
        boolean succeeded = end.state.equals("succeeded");
        // Successes count partitions, so one that is computed again counts once.
        countEnd(andAbove(stage), "tasks", succeeded && !stage.done.add(task.partition) ? "stopped" : end.state);
        metrics.forEach((name, amount) -> count(List.of(stage.row, totals), "metrics", name, amount));
        if (succeeded) {
            stage.micros.add(metrics.getOrDefault("timeMicros", 0L));
            stage.records.add(metrics.getOrDefault("recordsRead", 0L));
        }
        offer(task, end(row(task), end).set("metrics", Manager.JSON.valueToTree(metrics)));
        changed(stage);
        if (isOver(stage)) {
            stages.remove(task.stage);
        }
    }

    /** What has changed since the last call, if anything has. */
    Optional<ObjectNode> report() {
        if (unsentUiUrl == null && unsentJobs.isEmpty() && unsentStages.isEmpty() && unsentTasks.isEmpty()) {
            return Optional.empty();
        }
        ObjectNode report = Manager.JSON.createObjectNode().put("sequence", ++sequence).put("uiUrl", unsentUiUrl);
        unsentUiUrl = null;
        report.set("totals", totals);
        report.putArray("jobs").addAll(take(unsentJobs.values()));
        report.putArray("tasks").addAll(take(unsentTasks.values()));
        ArrayNode rows = report.putArray("stages");
        for (Stage stage : take(unsentStages.values())) {
            stage.row.set("taskMicros", Manager.JSON.valueToTree(stage.micros.spread()));
            stage.row.set("taskRecords", Manager.JSON.valueToTree(stage.records.spread()));
            rows.add(stage.row);
        }
        return Optional.of(report.deepCopy());
    }

    private boolean isOver(Stage stage) {
        return stage.row.path("tasks").path("running").asLong() == 0
            && !stage.row.get("state").asText().equals("running")
            && stage.jobs.stream().allMatch(job -> job.row.has("endedAt"));
    }

    private void changed(Stage stage) {
        unsentStages.put(stage.row.get("id").asLong(), stage);
        stage.jobs.forEach(job -> unsentJobs.put(job.row.get("id").asLong(), job.row));
    }

    /** Tasks that come faster than they can be sent are left out, those that end a sent row last. */
    private void offer(Task task, ObjectNode row) {
        int room = row.has("endedAt") ? 2 * MAX_ROWS : MAX_ROWS;
        if (unsentTasks.size() < room || unsentTasks.containsKey(task.id)) {
            unsentTasks.put(task.id, row);
        }
    }

    private List<ObjectNode> above(Stage stage) {
        List<ObjectNode> rows = new ArrayList<>(List.of(totals));
        stage.jobs.forEach(job -> rows.add(job.row));
        return rows;
    }

    private List<ObjectNode> andAbove(Stage stage) {
        List<ObjectNode> rows = above(stage);
        rows.add(stage.row);
        return rows;
    }

    private static void countEnd(List<ObjectNode> rows, String kind, String state) {
        count(rows, kind, "running", -1);
        if (!state.equals("stopped")) {
            count(rows, kind, state, 1);
        }
    }

    /** Spark drops events when its listeners lag, so a count must not go below zero. */
    private static void count(List<ObjectNode> rows, String kind, String name, long change) {
        for (ObjectNode row : rows) {
            ObjectNode counts = row.has(kind) ? (ObjectNode) row.get(kind) : row.putObject(kind);
            counts.put(name, Math.max(0, counts.path(name).asLong() + change));
        }
    }

    private static ObjectNode row(Task task) {
        return Manager.JSON.createObjectNode().put("id", task.id).put("stage", task.stage)
            .put("partition", task.partition).put("executor", task.container)
            .put("startedAt", time(task.startedAt));
    }

    private static ObjectNode end(ObjectNode row, End end) {
        return row.put("state", end.state).put("endedAt", time(end.at)).put("error", clip(end.error));
    }

    private static <T> List<T> take(Collection<T> unsent) {
        List<T> taken = new ArrayList<>();
        for (Iterator<T> rows = unsent.iterator(); rows.hasNext() && taken.size() < MAX_ROWS; rows.remove()) {
            taken.add(rows.next());
        }
        return taken;
    }

    private static String time(long millis) {
        return Instant.ofEpochMilli(millis).toString();
    }

    private static String clip(String text) {
        return text == null || text.codePointCount(0, text.length()) <= MAX_TEXT
            ? text
            : text.substring(0, text.offsetByCodePoints(0, MAX_TEXT));
    }
}
