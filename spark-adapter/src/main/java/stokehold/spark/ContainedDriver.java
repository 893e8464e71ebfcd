package stokehold.spark;

import java.util.Arrays;
import java.util.Collection;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import org.apache.spark.SparkConf;
import scala.Tuple2;

/** A driver in a container, whose supervisor heartbeats for it, stops it and reports its end. */
record ContainedDriver(
        Manager manager,
        String container,
        int minExecutors,
        ExecutorGroup.Resources executorSize,
        Collection<String> untranslated) implements Driver {
    /** The program may stop its context and start another, and it is still the same driver. */
    private static final History HISTORY = new History();
    private static final AtomicInteger CONTEXTS = new AtomicInteger();

    static Optional<Driver> of(Map<String, String> env, SparkConf conf) {
        if (!"driver".equals(env.get("STOKE_ROLE"))) {
            return Optional.empty();
        }
        return Optional.of(new ContainedDriver(
            new Manager(env.get("STOKE_URL"), env.get("STOKE_TOKEN")),
            env.get("STOKE_CONTAINER_ID"),
            Integer.parseInt(env.get("STOKE_MIN_EXECUTORS")),
            new ExecutorGroup.Resources(env.get("STOKE_EXECUTOR_CPU"), env.get("STOKE_EXECUTOR_MEMORY")),
            Arrays.stream(conf.getAll()).map(Tuple2::_1).toList()));
    }

    @Override
    public Reporter newReporter() {
        return new Reporter(this, HISTORY, CONTEXTS.getAndIncrement());
    }

    @Override
    public void start(Consumer<String> onEnd) {}

    @Override
    public void stop(int exitCode) {}
}
