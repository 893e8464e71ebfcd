package stokehold.spark;

import java.util.Collection;
import java.util.function.Consumer;

/** This JVM, as the manager knows it. */
interface Driver {
    /** Carries the driver's own token. */
    Manager manager();

    /** Such as {@code app-17-1-0}: application, attempt, index. */
    String container();

    default String application() {
        return container().replaceFirst("-\\d+-\\d+$", "");
    }

    /** Hears of this context's jobs. */
    Reporter newReporter();

    /** How many executors the application is guaranteed. */
    int minExecutors();

    /** By the spec. Unlike Spark's cores, its CPU may be a fraction. */
    ExecutorGroup.Resources executorSize();

    /** The settings that the manager did not translate into the spec. */
    Collection<String> untranslated();

    /** Returns once the application may have executors. {@code onEnd} hears if the manager ends it. */
    void start(Consumer<String> onEnd);

    void stop(int exitCode);
}
