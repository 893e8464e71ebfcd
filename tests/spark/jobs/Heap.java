/** Prints its heap in MiB, a system property and its arguments. */
public final class Heap {
    private Heap() {}

    public static void main(String[] args) {
        System.out.println(Runtime.getRuntime().maxMemory() >> 20);
        System.out.println(System.getProperty("greeting"));
        System.out.println(String.join("|", args));
    }
}
