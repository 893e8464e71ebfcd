package stokehold.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.junit.jupiter.api.Test;

class HistoryTest {
    private static final History.End SUCCESS = new History.End("succeeded", 9, null);
    private final History history = new History();
    private long tasks;

    private void startStage(int partitions) {
        history.stageStarted(new History.StageStart(0, "map", List.of(), List.of(), partitions, 1));
    }

    private void runTask(int partition, History.End end) {
        History.Task task = new History.Task(tasks++, 0, partition, "app-1-1-1", 2);
        history.taskStarted(task);
        history.taskEnded(task, end, Map.of("timeMicros", (long) partition));
    }

    private static List<Long> counts(JsonNode counts) {
        return List.of("total", "running", "succeeded", "failed").stream().map(n -> counts.path(n).asLong()).toList();
    }

    @Test
    void aStageThatRunsAgainIsOneRowAndCountsEachPartitionOnce() {
        history.jobStarted(0, "count", Set.of(0L), 0);
        startStage(2);
        runTask(0, new History.End("failed", 3, "boom"));
        runTask(0, SUCCESS);
        runTask(1, SUCCESS);
        history.stageEnded(0, SUCCESS);
        startStage(1);
        runTask(1, SUCCESS);
        history.stageEnded(0, SUCCESS);
        history.jobEnded(0, SUCCESS);

        JsonNode report = history.report().orElseThrow();
        assertEquals(List.of(2L, 0L, 2L, 1L), counts(report.at("/totals/tasks")));
        assertEquals(List.of(1L, 0L, 1L, 0L), counts(report.at("/jobs/0/stages")));
        assertEquals(2, report.at("/stages/0/attempts").asInt());
        assertTrue(history.report().isEmpty());
    }

    @Test
    void aFloodOfTasksLosesRowsButNoTotal() {
        history.jobStarted(0, "count", Set.of(0L), 0);
        startStage(50_000);
        for (int partition = 0; partition < 50_000; partition++) {
            runTask(partition, SUCCESS);
        }
        JsonNode report = history.report().orElseThrow();
        assertEquals(List.of(50_000L, 0L, 50_000L, 0L), counts(report.at("/stages/0/tasks")));
        assertEquals(2000, report.get("tasks").size());
        assertEquals(49_999, report.at("/stages/0/taskMicros/max").asLong());
        assertEquals(25_000, report.at("/stages/0/taskMicros/median").asDouble(), 2500);
    }
}
