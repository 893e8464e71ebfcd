package stokehold.spark;

/** Background loops, which an interrupt ends and which never keep the JVM alive. */
final class Threads {
    private Threads() {}

    interface Loop {
        void run() throws InterruptedException;
    }

    static Thread start(String name, Loop loop) {
        Thread thread = new Thread(() -> {
            try {
                loop.run();
            } catch (InterruptedException stopped) {
                Thread.currentThread().interrupt();
            }
        }, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }
}
