package stokehold.spark;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.apache.spark.network.util.JavaUtils;

/** Executors of one kind, as a wish names them. Null {@code resources} are the spec's. */
final class ExecutorGroup {
    final String name;
    final int count;
    final Resources resources;
    final List<String> command;
    final Map<String, String> env;

    ExecutorGroup(String name, int count, Resources resources, List<String> command, Map<String, String> env) {
        this.name = name;
        this.count = count;
        this.resources = resources;
        this.command = command;
        this.env = env;
    }

    /** Quantities as the manager writes them. */
    static final class Resources {
        final String cpu;
        final String memory;

        Resources(String cpu, String memory) {
            this.cpu = cpu;
            this.memory = memory;
        }

        long slots() {
            return Math.max(1, cpu.endsWith("m") ? Long.parseLong(cpu.replace("m", "")) / 1000 : Long.parseLong(cpu));
        }

        /** Spark's sizes are whole MiB, so the manager writes them in bytes or in a binary unit. */
        boolean hasMebibytes(long mebibytes) {
            return memory.matches("\\d+([MGT]i)?")
                && JavaUtils.byteStringAsBytes(memory.replace("i", "")) == mebibytes << 20;
        }

        @Override
        public boolean equals(Object other) {
            return other instanceof Resources
                && cpu.equals(((Resources) other).cpu) && memory.equals(((Resources) other).memory);
        }

        @Override
        public int hashCode() {
            return Objects.hash(cpu, memory);
        }
    }

    ExecutorGroup withCount(int other) {
        return new ExecutorGroup(name, other, resources, command, env);
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof ExecutorGroup && parts().equals(((ExecutorGroup) other).parts());
    }

    @Override
    public int hashCode() {
        return parts().hashCode();
    }

    private List<Object> parts() {
        return Arrays.asList(name, count, resources, command, env);
    }
}
