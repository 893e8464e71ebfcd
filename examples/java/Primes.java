import com.google.gson.Gson;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.LongStream;

/** An application master that counts the primes below LIMIT in SHARES executors: {@code Primes LIMIT SHARES}. */
public final class Primes {
    private static final Gson JSON = new Gson();
    private static final HttpClient HTTP = HttpClient.newHttpClient();

    record Group(String name, int count, List<String> command) {}

    record Wish(long sequence, List<Group> groups, List<String> acknowledge, String seen) {}

    record Exit(String cause, Integer code) {}

    record Ended(String id, String group, Exit exit) {}

    record Grant(String version, List<Ended> exits) {}

    private Primes() {}

    public static void main(String[] args) throws InterruptedException {
        if (System.getenv("STOKE_ROLE").equals("executor")) {
            LongStream share = LongStream.range(Long.parseLong(args[0]), Long.parseLong(args[1]));
            System.out.println(share.filter(Primes::isPrime).count());
        } else {
            System.out.println("primes=" + drive(Long.parseLong(args[0]), Integer.parseInt(args[1])));
        }
    }

    private static boolean isPrime(long n) {
        return n > 1 && LongStream.rangeClosed(2, (long) Math.sqrt(n)).noneMatch(divisor -> n % divisor == 0);
    }

    /** Each share is a group of one executor, so the manager reruns a share that fails. */
    private static long drive(long limit, int shares) throws InterruptedException {
        Map<String, Group> unfinished = new TreeMap<>();
        for (int share = 0; share < shares; share++) {
            String from = Long.toString(limit * share / shares);
            String to = Long.toString(limit * (share + 1) / shares);
            unfinished.put("share-" + share, new Group("share-" + share, 1, List.of("java", "Primes", from, to)));
        }
        long primes = 0;
        List<String> handled = new ArrayList<>();
        String seen = null;
        for (long sequence = 1; !unfinished.isEmpty(); sequence++) {
            Wish wish = new Wish(sequence, List.copyOf(unfinished.values()), handled, seen);
            Grant grant = JSON.fromJson(call("PUT", "/executors", JSON.toJson(wish)), Grant.class);
            seen = grant.version();
            handled = new ArrayList<>();
            for (Ended ended : grant.exits()) {
                handled.add(ended.id());
                if (ended.exit().equals(new Exit("exited", 0)) && unfinished.remove(ended.group()) != null) {
                    primes += Long.parseLong(call("GET", "/logs?container=" + ended.id(), "").strip());
                }
            }
        }
        return primes;
    }

    /** Every call is harmless to repeat, so this waits for a manager that is away. */
    private static String call(String method, String route, String body) throws InterruptedException {
        String application = System.getenv("STOKE_URL") + "/api/v1/applications/" + System.getenv("STOKE_APP_ID");
        HttpRequest request = HttpRequest.newBuilder(URI.create(application + route))
            .header("Authorization", "Bearer " + System.getenv("STOKE_TOKEN"))
            .header("Content-Type", "application/json")
            .timeout(java.time.Duration.ofSeconds(15))
            .method(method, HttpRequest.BodyPublishers.ofString(body))
            .build();
        while (true) {
            try {
                HttpResponse<String> response = HTTP.send(request, HttpResponse.BodyHandlers.ofString());
                if (response.statusCode() == 200) {
                    return response.body();
                } else if (response.statusCode() < 500) {
                    throw new IllegalStateException(response.body());
                }
            } catch (IOException away) {
                System.err.println("waiting for the manager: " + away);
            }
            Thread.sleep(1000);
        }
    }
}
