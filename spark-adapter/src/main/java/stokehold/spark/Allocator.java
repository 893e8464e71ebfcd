package stokehold.spark;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.Collection;
import java.util.function.Consumer;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Keeps the manager told of a {@link Ledger}'s wish, and Spark told of the grants.
 *
 * <p>One thread long-polls for grants. Another sends each change at once, which also wakes that poll. The sequence
 * number settles any race between the two.
 */
final class Allocator {
    private static final Logger LOG = LoggerFactory.getLogger(Allocator.class);

    private final Manager manager;
    private final String route;
    private final Ledger ledger = new Ledger();
    private boolean unsent;
    private boolean closing;
    private Thread poller;
    private Thread sender;

    Allocator(Manager manager, String application) {
        this.manager = manager;
        this.route = "applications/" + application + "/executors";
    }

    synchronized void start(Consumer<Ledger.News> onNews, Consumer<Manager.Refusal> onRefusal) {
        poller = Threads.start("stokehold-grants", () -> {
            try {
                while (true) {
                    onNews.accept(granted(manager.callUntilAnswered("PUT", route, wish(true))));
                }
            } catch (Manager.Refusal refusal) {
                onRefusal.accept(refusal);
            }
        });
        sender = Threads.start("stokehold-wishes", () -> {
            try {
                while (true) {
                    manager.callUntilAnswered("PUT", route, nextChange());
                }
            } catch (Manager.Refusal refusal) {
                onRefusal.accept(refusal);
            }
        });
    }

    synchronized void want(Collection<ExecutorGroup> totals) {
        if (!closing && ledger.want(totals)) {
            changed();
        }
    }

    synchronized void release(Collection<String> executors) {
        ledger.release(executors);
        changed();
    }

    /** Lets executors end without being replaced. Call it before telling them to. */
    void wantNoMore() {
        synchronized (this) {
            closing = true;
            if (poller != null) {
                poller.interrupt();
                sender.interrupt();
            }
            ledger.wantNoMore();
        }
        sendOnce();
    }

    /** Stops whatever is left, since the driver may go on without its context. */
    void releaseAll() {
        synchronized (this) {
            ledger.release(ledger.executors());
        }
        sendOnce();
    }

    private void sendOnce() {
        try {
            granted(manager.call("PUT", route, wish(false)));
        } catch (IOException error) {
            LOG.info("cannot give the executors back; they end with the driver: {}", error.getMessage());
        }
    }

    private void changed() {
        unsent = true;
        notifyAll();
    }

    private synchronized Ledger.Wish nextChange() throws InterruptedException {
        while (!unsent) {
            wait();
        }
        unsent = false;
        return ledger.wish(false);
    }

    private synchronized Ledger.Wish wish(boolean hold) {
        return ledger.wish(hold);
    }

    private synchronized Ledger.News granted(JsonNode grant) {
        return ledger.granted(grant);
    }
}
