package stokehold.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.Iterator;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

class ManagerTest {
    private static final String JSON = "application/json";
    private HttpServer server;

    private record Reply(int status, String type, boolean marked, String body) {}

    private Manager answering(Reply... script) throws IOException {
        Iterator<Reply> replies = List.of(script).iterator();
        server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
        server.createContext("/", exchange -> {
            Reply reply = replies.next();
            byte[] body = reply.body().getBytes(StandardCharsets.UTF_8);
            exchange.getResponseHeaders().add("Content-Type", reply.type());
            if (reply.marked()) {
                exchange.getResponseHeaders().add("Stokehold-Protocol", "1");
            }
            exchange.sendResponseHeaders(reply.status(), body.length);
            exchange.getResponseBody().write(body);
            exchange.close();
        });
        server.start();
        return new Manager("http://127.0.0.1:" + server.getAddress().getPort(), "token");
    }

    private static int ask(Manager manager) throws Exception {
        return manager.callUntilAnswered("GET", "session", null).asInt();
    }

    @AfterEach
    void stop() {
        server.stop(0);
    }

    @Test
    void onlyTheManagersOwnReplyCounts() throws Exception {
        Manager manager = answering(
            new Reply(401, JSON, false, "{}"),
            new Reply(200, "text/html", false, "<p>Sign in"),
            new Reply(200, JSON, true, "1"),
            new Reply(200, JSON, false, "2"),
            new Reply(404, JSON, false, "{}"),
            new Reply(410, JSON, true, "{}"));
        assertEquals(1, ask(manager));
        assertTrue(assertThrows(Manager.Refusal.class, () -> ask(manager)).isGone());
    }

    @Test
    void aManagerOfTheFirstReleaseIsBelievedOnceItHasAnswered() throws Exception {
        Manager manager = answering(new Reply(200, JSON, false, "1"), new Reply(410, JSON, false, "{}"));
        assertEquals(1, ask(manager));
        assertTrue(assertThrows(Manager.Refusal.class, () -> ask(manager)).isGone());
    }
}
