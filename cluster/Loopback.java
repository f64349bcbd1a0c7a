import java.lang.reflect.Field;
import java.net.InetAddress;
import java.net.InetSocketAddress;

/**
 * A Java agent that makes "listen on every interface" mean "listen on loopback".
 *
 * <p>Storm binds with {@code new InetSocketAddress(port)} and has no setting for the address, so this replaces the
 * wildcard address that the JDK caches. If a JDK keeps it elsewhere, the JVM refuses to start.
 */
public final class Loopback {
    public static void premain(String options) throws ReflectiveOperationException {
        Field holder = InetAddress.class.getDeclaredField("impl");
        holder.setAccessible(true);
        Object addresses = holder.get(null);
        Field wildcard = addresses.getClass().getDeclaredField("anyLocalAddress");
        wildcard.setAccessible(true);
        wildcard.set(addresses, InetAddress.getLoopbackAddress());
        if (!new InetSocketAddress(0).getAddress().isLoopbackAddress()) {
            throw new IllegalStateException("Cannot keep Storm's ports on loopback with this JDK.");
        }
    }
}
