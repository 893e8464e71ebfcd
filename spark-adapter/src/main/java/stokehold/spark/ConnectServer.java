package stokehold.spark;

import java.lang.reflect.InvocationTargetException;
import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.Map;
import org.apache.spark.package$;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerEvent;

/**
 * Runs Spark's own Connect server so that it admits only the manager's gateway, and tells the manager its port. The
 * adapter also serves Sparks that have no such server, so that is found by name.
 */
public final class ConnectServer extends SparkListener {
    private static final String SERVER = "org.apache.spark.sql.connect.service.SparkConnectServer";
    private static final String STARTED = "org.apache.spark.sql.connect.service.SparkListenerConnectServiceStarted";

    public static void main(String[] args) throws Throwable {
        String version = package$.MODULE$.SPARK_VERSION();
        // Spark 3.5's server cannot ask for a token.
        if (version.startsWith("3.")) {
            System.err.println("stokehold: Spark Connect needs Spark 4, and this is Spark " + version
                + "; name an image or a SPARK_HOME in connect.spec of the manager's settings");
            System.exit(1);
        }
        System.setProperty("spark.connect.authenticate.token", token());
        System.setProperty("spark.connect.grpc.binding.address", System.getProperty("spark.driver.bindAddress"));
        System.setProperty("spark.connect.grpc.binding.port", "0");
        append("spark.extraListeners", ConnectServer.class);
        append("spark.ui.filters", PageGuard.class);
        try {
            Class.forName(SERVER).getMethod("main", String[].class).invoke(null, (Object) args);
        } catch (InvocationTargetException failure) {
            throw failure.getCause();
        }
    }

    private static void append(String setting, Class<?> entry) {
        System.getProperties().merge(setting, entry.getName(), (given, own) -> given + "," + own);
    }

    /** The manager works out the same. The secret itself is Spark's key, so it must not cross the network. */
    static String token() {
        byte[] text = ("connect " + System.getenv("STOKE_APP_SECRET")).getBytes(StandardCharsets.UTF_8);
        try {
            return String.format("%064x", new BigInteger(1, MessageDigest.getInstance("SHA-256").digest(text)));
        } catch (NoSuchAlgorithmException absent) {
            throw new IllegalStateException(absent);
        }
    }

    @Override
    public void onOtherEvent(SparkListenerEvent event) {
        if (!event.getClass().getName().equals(STARTED)) {
            return;
        }
        try {
            Object port = event.getClass().getMethod("bindingPort").invoke(event);
            Manager manager = new Manager(System.getenv("STOKE_URL"), System.getenv("STOKE_TOKEN"));
            String route = "containers/" + System.getenv("STOKE_CONTAINER_ID") + "/connect-port";
            manager.callUntilAnswered("PUT", route, Map.of("port", port));
        } catch (ReflectiveOperationException | Manager.Refusal | InterruptedException error) {
            System.err.println("stokehold: cannot tell the manager where this server listens: " + error);
            System.exit(1);
        }
    }
}
