package stokehold.spark;

import com.fasterxml.jackson.annotation.JsonAutoDetect.Visibility;
import com.fasterxml.jackson.annotation.PropertyAccessor;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.InputStream;
import java.io.InterruptedIOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.time.Duration;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicReference;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The manager's REST API, under one token. */
final class Manager {
    /** It writes the adapter's own classes by their fields. */
    static final ObjectMapper JSON = new ObjectMapper().setVisibility(PropertyAccessor.FIELD, Visibility.NON_PRIVATE);
    private static final Logger LOG = LoggerFactory.getLogger(Manager.class);
    /** Well above the 5 s for which the manager holds a long poll. */
    private static final Duration TIMEOUT = Duration.ofSeconds(15);
    private static final HttpClient HTTP = client(System.getenv("STOKE_CA_FILE"));

    private final String url;
    private final String token;
    /** Whether the manager marks its replies, once one has shown that. The first release's does not. */
    private final AtomicReference<Boolean> marksReplies;

    /** An answer that asking again would not change. */
    static final class Refusal extends IOException {
        private static final long serialVersionUID = 1;
        private final int status;

        Refusal(int status, String message) {
            super(message);
            this.status = status;
        }

        /** Whether the manager has this driver down as ended. */
        boolean isGone() {
            return status == 410;
        }
    }

    Manager(String url, String token) {
        this(url, token, new AtomicReference<>());
    }

    private Manager(String url, String token, AtomicReference<Boolean> marksReplies) {
        this.marksReplies = marksReplies;
        this.url = url.replaceAll("/+$", "");
        this.token = token;
    }

    /** With a PEM file of roots it trusts only those, and else the JVM's. */
    private static HttpClient client(String roots) {
        HttpClient.Builder builder =
            HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).connectTimeout(Duration.ofSeconds(5));
        if (roots == null) {
            return builder.build();
        }
        try (InputStream file = Files.newInputStream(Path.of(roots))) {
            KeyStore trusted = KeyStore.getInstance(KeyStore.getDefaultType());
            trusted.load(null, null);
            for (Certificate root : CertificateFactory.getInstance("X.509").generateCertificates(file)) {
                trusted.setCertificateEntry("root-" + trusted.size(), root);
            }
            TrustManagerFactory trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
            trust.init(trusted);
            SSLContext context = SSLContext.getInstance("TLS");
            context.init(null, trust.getTrustManagers(), null);
            return builder.sslContext(context).build();
        } catch (IOException | GeneralSecurityException error) {
            throw new IllegalStateException("cannot read STOKE_CA_FILE, which is " + roots + ": " + error, error);
        }
    }

    Manager withToken(String other) {
        return new Manager(url, other, marksReplies);
    }

    /** Tries once. */
    JsonNode call(String method, String route, Object body) throws IOException {
        try {
            return send(method, route, body);
        } catch (InterruptedException interrupt) {
            Thread.currentThread().interrupt();
            throw new InterruptedIOException("interrupted while waiting for the manager");
        }
    }

    /** Outlasts a manager's restart, so the request must be harmless to repeat. */
    JsonNode callUntilAnswered(String method, String route, Object body) throws Refusal, InterruptedException {
        for (int tries = 0; true; tries++) {
            try {
                return send(method, route, body);
            } catch (Refusal refusal) {
                throw refusal;
            } catch (IOException error) {
                if (tries == 3) {
                    LOG.warn("{}; waiting for it", error.getMessage());
                }
                long pause = 25L << Math.min(tries, 5);
                Thread.sleep(pause + ThreadLocalRandom.current().nextLong(pause));
            }
        }
    }

    private JsonNode send(String method, String route, Object body) throws IOException, InterruptedException {
        HttpRequest request = HttpRequest.newBuilder(URI.create(url + "/api/v1/" + route))
            .timeout(TIMEOUT)
            .header("Authorization", "Bearer " + token)
            .header("Content-Type", "application/json")
            .method(method, body == null
                ? HttpRequest.BodyPublishers.noBody()
                : HttpRequest.BodyPublishers.ofByteArray(JSON.writeValueAsBytes(body)))
            .build();
        HttpResponse<byte[]> response;
        try {
            response = HTTP.send(request, HttpResponse.BodyHandlers.ofByteArray());
        } catch (IOException error) {
            throw new IOException("cannot reach the manager at " + url + ": " + error, error);
        }
        int status = response.statusCode();
        String type = response.headers().firstValue("Content-Type").orElse("");
        if (response.headers().firstValue("Stokehold-Protocol").isPresent()) {
            marksReplies.set(true);
        } else if (status < 300 && type.startsWith("application/json")) {
            marksReplies.compareAndSet(null, false);
        }
        if (!isGenuine(response, type)) {
            throw new IOException(url + " answered " + status + ", but not as a Stokehold manager does");
        }
        if (status < 300) {
            return JSON.readTree(response.body());
        }
        String message = "the manager at " + url + " answered " + status;
        if (type.startsWith("application/json")) {
            message = JSON.readTree(response.body()).path("message").asText(message);
        }
        throw status >= 500 || status == 408 || status == 429 ? new IOException(message) : new Refusal(status, message);
    }

    /** A refusal can end the job, so an unmarked one counts only from a manager that has shown itself to mark none. */
    private boolean isGenuine(HttpResponse<?> response, String type) {
        boolean plausible = response.statusCode() == 204 || type.startsWith("application/json");
        return response.headers().firstValue("Stokehold-Protocol").isPresent()
            || plausible && Boolean.FALSE.equals(marksReplies.get());
    }
}
