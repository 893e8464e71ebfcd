package stokehold.spark;

import java.util.List;
import java.util.Map;

/** Executors of one kind, as a wish names them. */
record ExecutorGroup(String name, int count, Resources resources, List<String> command, Map<String, String> env) {
    /** Memory is in bytes. */
    record Resources(String cpu, long memory) {}

    ExecutorGroup withCount(int other) {
        return new ExecutorGroup(name, other, resources, command, env);
    }
}
