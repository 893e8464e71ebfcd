import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.Locale;
import java.util.StringTokenizer;
import java.util.stream.StreamSupport;
import org.apache.spark.HashPartitioner;
import org.apache.spark.Partitioner;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.SparkSession;
import scala.Tuple2;

/**
 * Stokehold's examples on Spark's RDD API. Each takes the same arguments, and prints the same first line. The workload
 * {@code sql} runs a query on a folder of TPC-H's tables.
 */
public final class SparkWorkloads {
  private SparkWorkloads() {}

  public static void main(String[] args) throws IOException {
    try (var context = new JavaSparkContext(new SparkConf().setAppName(args[0]))) {
      switch (args[0]) {
        case "wordcount" -> countWords(context.textFile(args[1]));
        case "sort" -> sortLines(context.textFile(args[1]), args[2]);
        case "pagerank" -> rankPages(context.textFile(args[1]), Integer.parseInt(args[2]));
        case "tasks" -> runEmptyTasks(context, Integer.parseInt(args[1]), Integer.parseInt(args[2]));
        case "sql" -> runQuery(Files.readString(Path.of(args[1])), args[2]);
        default -> throw new IllegalArgumentException("there is no workload " + args[0]);
      }
    }
  }

  private static void runQuery(String query, String folder) {
    SparkSession session = SparkSession.builder().getOrCreate();
    for (String table : List.of("customer", "orders", "lineitem")) {
      if (query.contains(table)) {
        session.read().parquet(folder + "/" + table + ".parquet").createOrReplaceTempView(table);
      }
    }
    session.sql(query).collectAsList().forEach(row -> System.out.println(row.mkString(" ")));
  }

  private static void countWords(JavaRDD<String> lines) {
    long distinct = 0;
    long total = 0;
    for (var word : lines.flatMapToPair(Ones::new).reduceByKey(Long::sum).collect()) {
      distinct++;
      total += word._2();
    }
    System.out.println("distinct=" + distinct + " total=" + total);
  }

  /** Each word of a line with a count of one. A tokenizer spares Spark the cost of a regular expression. */
  private record Ones(StringTokenizer words) implements Iterator<Tuple2<String, Long>> {
    Ones(String line) {
      this(new StringTokenizer(line));
    }

    @Override
    public boolean hasNext() {
      return words.hasMoreTokens();
    }

    @Override
    public Tuple2<String, Long> next() {
      return new Tuple2<>(words.nextToken(), 1L);
    }
  }

  /** Java's own `sortBy` would shuffle each line twice, as key and as value. */
  private static void sortLines(JavaRDD<String> lines, String output) {
    JavaPairRDD<String, Boolean> keyed = lines.mapToPair(line -> new Tuple2<>(line, Boolean.TRUE));
    keyed.sortByKey().keys().saveAsTextFile(output);
    System.out.println("sorted");
  }

  private static void rankPages(JavaRDD<String> lines, int iterations) {
    Partitioner byPage = new HashPartitioner(8);
    JavaPairRDD<Long, long[]> links =
        lines.mapToPair(SparkWorkloads::link).groupByKey(byPage).mapValues(SparkWorkloads::unboxed).cache();
    JavaPairRDD<Long, Double> ranks = links.mapValues(unused -> 1.0);
    for (int left = iterations; left > 0; left--) {
      JavaPairRDD<Long, Double> shares = links.join(ranks).values().flatMapToPair(SparkWorkloads::shares);
      ranks = shares.reduceByKey(byPage, Double::sum).mapValues(received -> 0.15 + 0.85 * received);
    }
    System.out.printf(Locale.ROOT, "rank_sum=%.1f%n", ranks.values().fold(0.0, Double::sum));
  }

  private static Tuple2<Long, Long> link(String line) {
    int gap = line.indexOf(' ');
    return new Tuple2<>(Long.parseLong(line, 0, gap, 10), Long.parseLong(line, gap + 1, line.length(), 10));
  }

  private static long[] unboxed(Iterable<Long> pages) {
    return StreamSupport.stream(pages.spliterator(), false).mapToLong(page -> page).toArray();
  }

  private static Iterator<Tuple2<Long, Double>> shares(Tuple2<long[], Double> targetsAndRank) {
    long[] targets = targetsAndRank._1();
    Double share = targetsAndRank._2() / targets.length;
    List<Tuple2<Long, Double>> pairs = new ArrayList<>(targets.length);
    for (long target : targets) {
      pairs.add(new Tuple2<>(target, share));
    }
    return pairs.iterator();
  }

  private static void runEmptyTasks(JavaSparkContext context, int jobs, int tasks) {
    List<Integer> oneEach = Collections.nCopies(tasks, 0);
    long counted = 0;
    for (int left = jobs; left > 0; left--) {
      counted += context.parallelize(oneEach, tasks).count();
    }
    System.out.println("tasks=" + counted);
  }
}
