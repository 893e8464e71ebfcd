import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.TreeSet;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.xbean.asm9.ClassReader;
import org.apache.xbean.asm9.ClassVisitor;
import org.apache.xbean.asm9.FieldVisitor;
import org.apache.xbean.asm9.MethodVisitor;
import org.apache.xbean.asm9.Opcodes;

/**
 * Prints whatever in a jar does not fit the Spark on the class path. The JVM links a call only when it is first made,
 * and an override whose signature has changed is just never called, so running jobs could miss either.
 * The arguments are the jar, and then any files in it to leave out.
 */
public final class Links {
    private static final int MAJOR_VERSION = 7;
    private static final int FIELD = 9;
    private static final int INTERFACE_METHOD = 11;
    private static final Set<String> FAULTS = new TreeSet<>();

    private Links() {}

    public static void main(String[] args) throws Exception {
        try (JarFile jar = new JarFile(args[0])) {
            for (JarEntry entry : Collections.list(jar.entries())) {
                if (entry.getName().endsWith(".class") && !Arrays.asList(args).contains(entry.getName())) {
                    ClassReader reader = new ClassReader(jar.getInputStream(entry));
                    checkReferences(reader);
                    checkOverrides(load(reader.getClassName()));
                }
            }
        }
        FAULTS.forEach(System.out::println);
    }

    private static void checkReferences(ClassReader reader) throws ClassNotFoundException {
        char[] buffer = new char[reader.getMaxStringLength()];
        for (int item = 1; item < reader.getItemCount(); item++) {
            int at = reader.getItem(item);
            int tag = at == 0 ? 0 : reader.readByte(at - 1);
            if (tag < FIELD || tag > INTERFACE_METHOD) {
                continue;
            }
            Class<?> owner = load(reader.readClass(at, buffer));
            int parts = reader.getItem(reader.readUnsignedShort(at + 2));
            String member = reader.readUTF8(parts, buffer) + reader.readUTF8(parts + 2, buffer);
            boolean isOfItsKind = tag == FIELD || owner.isInterface() == (tag == INTERFACE_METHOD);
            if (!isOfItsKind || lineage(owner).flatMap(Links::members).noneMatch(member::equals)) {
                FAULTS.add("missing: " + owner.getName() + "." + member);
            }
        }
    }

    /** Spark calls the public methods of a subclass of its own, so one of each name must be an override. */
    private static void checkOverrides(Class<?> own) {
        Set<String> inherited = lineage(own).skip(1).flatMap(Links::members).collect(Collectors.toSet());
        for (Method method : own.getDeclaredMethods()) {
            String start = method.getName() + "(";
            boolean isCalled = Modifier.isPublic(method.getModifiers()) && !Modifier.isStatic(method.getModifiers());
            if (isCalled && own.getSuperclass() != null
                && own.getSuperclass().getName().startsWith("org.apache.spark.")
                && members(own).filter(member -> member.startsWith(start)).noneMatch(inherited::contains)) {
                FAULTS.add("overrides nothing: " + own.getName() + "." + method.getName());
            }
        }
    }

    private static Stream<Class<?>> lineage(Class<?> type) {
        List<Class<?>> parents = new ArrayList<>(Arrays.asList(type.getInterfaces()));
        parents.add(type.isInterface() ? Object.class : type.getSuperclass());
        return Stream.concat(Stream.of(type), parents.stream().filter(Objects::nonNull).flatMap(Links::lineage));
    }

    /** From the class file. Reflection would load the types of all members, and Spark does not ship them all. */
    private static Stream<String> members(Class<?> type) {
        List<String> members = new ArrayList<>();
        ClassVisitor collector = new ClassVisitor(Opcodes.ASM9) {
            @Override
            public FieldVisitor visitField(int access, String name, String descriptor, String generic, Object value) {
                members.add(name + descriptor);
                return null;
            }

            @Override
            public MethodVisitor visitMethod(int access, String name, String descriptor, String generic, String[] all) {
                members.add(name + descriptor);
                return null;
            }
        };
        try (InputStream file = ClassLoader.getSystemResourceAsStream(type.getName().replace('.', '/') + ".class")) {
            byte[] bytes = file.readAllBytes();
            // ASM refuses the classes of a later JDK by their version alone.
            bytes[MAJOR_VERSION] = (byte) Opcodes.V11;
            new ClassReader(bytes).accept(collector, ClassReader.SKIP_CODE);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        return members.stream();
    }

    private static Class<?> load(String name) throws ClassNotFoundException {
        return Class.forName(name.replace('/', '.'), false, Links.class.getClassLoader());
    }
}
