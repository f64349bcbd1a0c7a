<?xml version="1.0" encoding="UTF-8"?>
<!-- Daemons log to standard output, which Docker or supervisord keeps and rotates. -->
<Configuration shutdownHook="disable">
  <Appenders>
    <Console name="stdout"><PatternLayout pattern="%d{ISO8601} %p %c{1} %m%n"/></Console>
  </Appenders>
  <Loggers>
    <Logger name="org.apache.storm.shade" level="warn"/>
    <Logger name="org.apache.storm.logging.ThriftAccessLogger" level="warn"/>
    <Root level="info"><AppenderRef ref="stdout"/></Root>
  </Loggers>
</Configuration>
