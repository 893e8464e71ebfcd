package stokehold.spark;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Consumer;
import java.util.regex.Pattern;
import org.apache.spark.SparkConf;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import scala.Tuple2;

/** A driver outside the cluster, as spark-submit or a shell starts one. It is its own supervisor. */
final class ExternalDriver implements Driver {
    static final String SCHEME = "spark-stoke://";
    private static final Logger LOG = LoggerFactory.getLogger(ExternalDriver.class);
    /** The settings that shape an application. The rest may hold passwords, and stay here. */
    private static final Pattern FOR_THE_MANAGER = Pattern.compile(
        "spark\\.(stokehold\\..*|yarn\\.queue|dynamicAllocation\\..*|memory\\.offHeap\\..*"
            + "|executor\\.(cores|instances|memory.*|minMemoryOverhead|pyspark\\.memory)"
            + "|kubernetes\\.(?!driver|authenticate\\.(?!executor\\.serviceAccountName)).*)");

    private final Manager asUser;
    private final Manager asDriver;
    private final JsonNode attachment;
    private final List<String> untranslated;
    private Thread heartbeat;

    private ExternalDriver(Manager asUser, JsonNode attachment, SparkConf conf) {
        this.asUser = asUser;
        this.asDriver = asUser.withToken(attachment.get("token").asText());
        this.attachment = attachment;
        this.untranslated = new ArrayList<>();
        for (Tuple2<String, String> setting : conf.getAll()) {
            if (!FOR_THE_MANAGER.matcher(setting._1()).matches() || attachment.get("conf").has(setting._1())) {
                untranslated.add(setting._1());
            }
        }
    }

    static Driver attach(String master, Map<String, String> env, SparkConf conf) {
        String token = env.getOrDefault("STOKE_TOKEN", "").strip();
        if (token.isEmpty()) {
            throw new IllegalStateException("set STOKE_TOKEN to a token of the manager at " + master);
        }
        Manager manager = new Manager(urlOf(master), token);
        try {
            return new ExternalDriver(manager, manager.call("POST", "drivers", spec(conf)), conf);
        } catch (IOException error) {
            throw new IllegalStateException("cannot start an application: " + error.getMessage(), error);
        }
    }

    /** As with {@code k8s://}, what follows the scheme may be a whole URL. */
    static String urlOf(String master) {
        String address = master.substring(SCHEME.length());
        return address.contains("://") ? address : "http://" + address;
    }

    static Map<String, Object> spec(SparkConf conf) {
        Map<String, String> settings = new TreeMap<>();
        for (Tuple2<String, String> setting : conf.getAll()) {
            if (FOR_THE_MANAGER.matcher(setting._1()).matches()) {
                settings.put(setting._1(), setting._2());
            }
        }
        return Map.of("name", conf.get("spark.app.name"), "runtime", "spark", "conf", settings);
    }

    @Override
    public Manager manager() {
        return asDriver;
    }

    @Override
    public String container() {
        return attachment.get("container").asText();
    }

    @Override
    public Reporter newReporter() {
        return new Reporter(this, new History(), 0);
    }

    @Override
    public int minExecutors() {
        return attachment.get("minExecutors").asInt();
    }

    @Override
    public ExecutorGroup.Resources executorSize() {
        JsonNode size = attachment.get("executorResources");
        return new ExecutorGroup.Resources(size.get("cpu").asText(), size.get("memory").asText());
    }

    @Override
    public Collection<String> untranslated() {
        return untranslated;
    }

    @Override
    public void start(Consumer<String> onEnd) {
        heartbeat = Threads.start("stokehold-heartbeat", () -> {
            Map<String, Object> beat = Map.of("pid", ProcessHandle.current().pid(), "wait", true);
            try {
                while (true) {
                    asDriver.callUntilAnswered("POST", route("heartbeat"), beat);
                }
            } catch (Manager.Refusal refusal) {
                onEnd.accept(whyItEnded(refusal));
            }
        });
        try {
            awaitAdmission();
        } catch (Manager.Refusal refusal) {
            throw new IllegalStateException(whyItEnded(refusal), refusal);
        } catch (InterruptedException interrupt) {
            Thread.currentThread().interrupt();
            throw new IllegalStateException("interrupted while " + application() + " was queued", interrupt);
        }
    }

    private void awaitAdmission() throws Manager.Refusal, InterruptedException {
        String route = "applications/" + application();
        JsonNode app = asDriver.callUntilAnswered("GET", route, null);
        String told = "";
        while (app.get("state").asText().equals("queued")) {
            String reason = app.path("reason").asText("");
            if (!reason.equals(told)) {
                LOG.warn("{} is queued: {}", application(), reason);
                told = reason;
            }
            app = asDriver.callUntilAnswered("GET", route + "?seen=" + app.get("version").asText(), null);
        }
    }

    private String whyItEnded(Manager.Refusal refusal) {
        String reason = refusal.getMessage();
        try {
            reason = asUser.call("GET", "applications/" + application(), null).path("reason").asText(reason);
        } catch (IOException error) {
            LOG.debug("cannot ask why the application ended", error);
        }
        return "Stokehold ended " + application() + ": " + reason;
    }

    @Override
    public void stop(int exitCode) {
        if (heartbeat != null) {
            heartbeat.interrupt();
        }
        try {
            asDriver.call("POST", route("exit"),
                Map.of("cause", "exited", "code", exitCode, "message", "exited with code " + exitCode));
        } catch (IOException error) {
            LOG.warn("cannot report the end of {}, so it will expire: {}", application(), error.getMessage());
        }
    }

    private String route(String call) {
        return "containers/" + container() + "/" + call;
    }
}
