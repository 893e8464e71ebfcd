package stokehold.spark;

import java.util.List;
import java.util.Map;
import org.apache.spark.network.util.JavaUtils;

/** Executors of one kind, as a wish names them. Null {@code resources} are the spec's. */
record ExecutorGroup(String name, int count, Resources resources, List<String> command, Map<String, String> env) {
    /** Quantities as the manager writes them. */
    record Resources(String cpu, String memory) {
        long slots() {
            return Math.max(1, cpu.endsWith("m") ? Long.parseLong(cpu.replace("m", "")) / 1000 : Long.parseLong(cpu));
        }

        /** Spark's sizes are whole MiB, so the manager writes them in bytes or in a binary unit. */
        boolean hasMebibytes(long mebibytes) {
            return memory.matches("\\d+([MGT]i)?")
                && JavaUtils.byteStringAsBytes(memory.replace("i", "")) == mebibytes << 20;
        }
    }

    ExecutorGroup withCount(int other) {
        return new ExecutorGroup(name, other, resources, command, env);
    }
}
