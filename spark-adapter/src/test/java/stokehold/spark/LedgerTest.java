package stokehold.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import java.util.Map;
import java.util.Set;
import org.junit.jupiter.api.Test;

class LedgerTest {
    private static final ExecutorGroup GROUP = new ExecutorGroup("g", 2, null, List.of(), Map.of());
    private final Ledger ledger = new Ledger();

    private Ledger.News grant(List<?> executors, List<?> exits) {
        return ledger.granted(Manager.JSON.valueToTree(Map.of("version", "v", "executors", executors, "exits", exits)));
    }

    private static Map<String, Object> exit(int index, String cause, String status, int number) {
        return Map.of("id", "app-1-1-" + index, "node", "one",
            "exit", Map.of("cause", cause, status, number, "message", "ended", "lastLines", "last words"));
    }

    @Test
    void aWishIsWrittenByTheManagersNames() {
        ledger.want(List.of(new ExecutorGroup("g", 2, new ExecutorGroup.Resources("1", "1Gi"), List.of(), Map.of())));
        assertEquals("""
            {"sequence":%d,"groups":[{"name":"g","count":2,"resources":{"cpu":"1","memory":"1Gi"},"command":[],\
            "env":{}}],"release":[],"acknowledge":[],"seen":null}""".formatted(ledger.wish(false).sequence),
            Manager.JSON.valueToTree(ledger.wish(false)).toString());
    }

    @Test
    void aLowerTotalReleasesNothingAndARepeatedOneIsNoNews() {
        ledger.want(List.of(GROUP));
        grant(List.of(Map.of("id", "app-1-1-1"), Map.of("id", "app-1-1-2")), List.of());
        long before = ledger.wish(true).sequence;
        assertFalse(ledger.want(List.of(GROUP)));
        assertTrue(ledger.want(List.of(GROUP.withCount(0))));
        assertEquals(List.of(), ledger.wish(true).release);
        assertTrue(ledger.wish(true).sequence > before);
        assertTrue(new Ledger().wish(true).sequence > ledger.wish(true).sequence);
    }

    @Test
    void anExecutorThatRegisteredBeforeItsGrantCameIsStillReleased() {
        ledger.release(List.of("2"));
        grant(List.of(Map.of("id", "app-1-1-1"), Map.of("id", "app-1-1-2")), List.of());
        assertEquals(List.of("app-1-1-2"), ledger.wish(true).release);
    }

    @Test
    void anExitIsToldOnceAndAcknowledgedUntilTheManagerDropsIt() {
        List<?> exits = List.of(exit(3, "exited", "code", 52));
        assertEquals(List.of(List.of("3", 52, true, "container app-1-1-3 on one ended\nlast words")),
            grant(List.of(), exits).losses.stream()
                .map(loss -> List.<Object>of(loss.executor, loss.code, loss.causedByApp, loss.message)).toList());
        assertEquals(List.of(), grant(List.of(), exits).losses);
        assertEquals(Set.of("app-1-1-3"), ledger.wish(true).acknowledge);
        grant(List.of(), List.of());
        assertEquals(Set.of(), ledger.wish(true).acknowledge);
    }

    @Test
    void onlyTheApplicationsOwnFaultsCountAgainstItsTasks() {
        List<?> exits = List.of(exit(1, "outOfMemory", "signal", 9), exit(2, "preempted", "code", 143),
            exit(3, "lost", "code", 1), exit(4, "exited", "signal", 9), exit(5, "exited", "signal", 11));
        assertEquals(List.of(true, false, false, false, true),
            grant(List.of(), exits).losses.stream().map(loss -> loss.causedByApp).toList());
    }

    @Test
    void aTaskThatKeepsGettingItsExecutorKilledIsNotRetriedForEver() {
        for (int kill = 1; kill <= 9; kill++) {
            Ledger.Loss loss = grant(List.of(), List.of(exit(kill, "exited", "signal", 9))).losses.get(0);
            assertEquals(kill == 9, loss.causedByApp);
        }
    }
}
