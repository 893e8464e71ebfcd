package stokehold.spark;

import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.stream.Collectors;

/** The exact ends of many figures, and their quartiles from a reservoir. */
final class Sample {
    private final int size;
    private final List<Long> kept = new ArrayList<>();
    private final Random random = new Random(0);
    private long seen;
    private long min = Long.MAX_VALUE;
    private long max;

    static final class Spread {
        final long min;
        final long p25;
        final long median;
        final long p75;
        final long max;

        Spread(long min, long p25, long median, long p75, long max) {
            this.min = min;
            this.p25 = p25;
            this.median = median;
            this.p75 = p75;
            this.max = max;
        }
    }

    Sample(int size) {
        this.size = size;
    }

    void add(long figure) {
        min = Math.min(min, figure);
        max = Math.max(max, figure);
        long slot = Math.floorMod(random.nextLong(), ++seen);
        if (kept.size() < size) {
            kept.add(figure);
        } else if (slot < size) {
            kept.set((int) slot, figure);
        }
    }

    /** Null while there are no figures. */
    Spread spread() {
        List<Long> sorted = kept.stream().sorted().collect(Collectors.toList());
        int count = sorted.size();
        return count == 0
            ? null
            : new Spread(min, sorted.get(count / 4), sorted.get(count / 2), sorted.get(count * 3 / 4), max);
    }
}
