import org.apache.activemq.broker.BrokerFactory;

/** Runs ActiveMQ from its jars and a configuration URI, as the distribution's {@code activemq console} does. */
public final class StartBroker {
    public static void main(String[] arguments) throws Exception {
        BrokerFactory.createBroker(arguments[0], true).waitUntilStopped();
    }
}
