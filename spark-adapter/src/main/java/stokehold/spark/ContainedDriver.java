package stokehold.spark;

import java.util.Arrays;
import java.util.Collection;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import org.apache.spark.SparkConf;
import scala.Tuple2;

/** A driver in a container, whose supervisor heartbeats for it, stops it and reports its end. */
final class ContainedDriver implements Driver {
    /** The program may stop its context and start another, and it is still the same driver. */
    private static final History HISTORY = new History();
    private static final AtomicInteger CONTEXTS = new AtomicInteger();

    private final Map<String, String> env;
    private final Manager manager;
    private final Collection<String> untranslated;

    private ContainedDriver(Map<String, String> env, SparkConf conf) {
        this.env = env;
        this.manager = new Manager(env.get("STOKE_URL"), env.get("STOKE_TOKEN"));
        this.untranslated = Arrays.stream(conf.getAll()).map(Tuple2::_1).collect(Collectors.toList());
    }

    static Optional<Driver> of(Map<String, String> env, SparkConf conf) {
        return "driver".equals(env.get("STOKE_ROLE")) ? Optional.of(new ContainedDriver(env, conf)) : Optional.empty();
    }

    @Override
    public Manager manager() {
        return manager;
    }

    @Override
    public String container() {
        return env.get("STOKE_CONTAINER_ID");
    }

    @Override
    public int minExecutors() {
        return Integer.parseInt(env.get("STOKE_MIN_EXECUTORS"));
    }

    @Override
    public ExecutorGroup.Resources executorSize() {
        return new ExecutorGroup.Resources(env.get("STOKE_EXECUTOR_CPU"), env.get("STOKE_EXECUTOR_MEMORY"));
    }

    @Override
    public Collection<String> untranslated() {
        return untranslated;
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
