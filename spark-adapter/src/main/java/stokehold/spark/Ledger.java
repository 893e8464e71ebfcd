package stokehold.spark;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Collectors;

/** What Spark wants and what the manager has granted. It does no I/O, and takes no lock. */
final class Ledger {
    /** Wishes must keep rising when one driver stops a context and starts another. */
    private static final AtomicLong SEQUENCE = new AtomicLong();
    /** Past this many, kills from outside count against tasks: it may be a task that brings them about. */
    private static final int FORGIVEN_KILLS = 8;

    private final Map<String, ExecutorGroup> groups = new TreeMap<>();
    /** The live executors' containers, by Spark's ids for them. */
    private final Map<String, String> containers = new HashMap<>();
    private final Set<String> unwanted = new TreeSet<>();
    private Set<String> exits = Set.of();
    private long sequence = SEQUENCE.incrementAndGet();
    private String seen;
    private int kills;

    static final class Wish {
        final long sequence;
        final List<ExecutorGroup> groups;
        final List<String> release;
        final Set<String> acknowledge;
        final String seen;

        Wish(long sequence, List<ExecutorGroup> groups, List<String> release, Set<String> acknowledge, String seen) {
            this.sequence = sequence;
            this.groups = groups;
            this.release = release;
            this.acknowledge = acknowledge;
            this.seen = seen;
        }
    }

    static final class Loss {
        final String executor;
        final int code;
        final boolean causedByApp;
        final String message;

        Loss(String executor, int code, boolean causedByApp, String message) {
            this.executor = executor;
            this.code = code;
            this.causedByApp = causedByApp;
            this.message = message;
        }
    }

    /** The losses that no earlier grant told of, and the executors that have notice and are not yet released. */
    static final class News {
        final List<Loss> losses = new ArrayList<>();
        final List<String> leaving = new ArrayList<>();
    }

    /** Sets the totals of these groups, and returns whether that changes anything. It stops no executor. */
    boolean want(Collection<ExecutorGroup> totals) {
        boolean changed = false;
        for (ExecutorGroup group : totals) {
            changed |= !group.equals(groups.put(group.name, group));
        }
        if (changed) {
            sequence = SEQUENCE.incrementAndGet();
        }
        return changed;
    }

    void release(Collection<String> executors) {
        unwanted.addAll(executors);
        sequence = SEQUENCE.incrementAndGet();
    }

    void wantNoMore() {
        want(groups.values().stream().map(group -> group.withCount(0)).collect(Collectors.toList()));
    }

    Set<String> executors() {
        return Set.copyOf(containers.keySet());
    }

    /** With {@code hold}, the manager's reply waits for news. */
    Wish wish(boolean hold) {
        List<String> release =
            unwanted.stream().filter(containers::containsKey).map(containers::get).collect(Collectors.toList());
        return new Wish(sequence, List.copyOf(groups.values()), release, exits, hold ? seen : null);
    }

    News granted(JsonNode grant) {
        News news = new News();
        seen = grant.get("version").asText();
        containers.clear();
        for (JsonNode executor : grant.get("executors")) {
            String id = sparkId(executor);
            containers.put(id, executor.get("id").asText());
            if (executor.hasNonNull("notice") && !unwanted.contains(id)) {
                news.leaving.add(id);
            }
        }
        Set<String> listed = new TreeSet<>();
        for (JsonNode ended : grant.get("exits")) {
            listed.add(ended.get("id").asText());
            if (!exits.contains(ended.get("id").asText())) {
                news.losses.add(loss(ended));
                unwanted.remove(sparkId(ended));
            }
        }
        exits = listed;
        return news;
    }

    private Loss loss(JsonNode ended) {
        JsonNode exit = ended.get("exit");
        int code = exit.hasNonNull("signal") ? 128 + exit.get("signal").asInt() : exit.path("code").asInt(-1);
        boolean causedByApp = isCausedByApp(exit.get("cause").asText(), code);
        String message = String.format("container %s on %s %s",
            ended.get("id").asText(), ended.get("node").asText(), exit.get("message").asText());
        String lastLines = exit.path("lastLines").asText("");
        return new Loss(
            sparkId(ended), code, causedByApp, causedByApp ? (message + "\n" + lastLines).strip() : message);
    }

    private boolean isCausedByApp(String cause, int code) {
        if (cause.equals("exited")) {
            // A JVM turns SIGTERM into the code 143.
            return code == 128 + 9 || code == 128 + 15 ? ++kills > FORGIVEN_KILLS : code != 0;
        }
        return Set.of("outOfMemory", "outOfDisk", "startFailed").contains(cause);
    }

    /** A container's index, which is never reused within its application. executor.sh derives the same. */
    private static String sparkId(JsonNode container) {
        String id = container.get("id").asText();
        return id.substring(id.lastIndexOf('-') + 1);
    }
}
