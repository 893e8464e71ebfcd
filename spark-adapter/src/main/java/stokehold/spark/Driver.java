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

    /** An executor's CPU by the spec, which unlike Spark's cores may be a fraction. */
    String executorCpu();

    /** The settings that the manager did not translate into the spec. */
    Collection<String> untranslated();

    /** Returns once the application may have executors. {@code onEnd} hears if the manager ends it. */
    void start(Consumer<String> onEnd);

    void stop(int exitCode);
}
