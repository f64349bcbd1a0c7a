<?xml version="1.0" encoding="UTF-8"?>
<!-- A worker's log, with what its Python processes log. Storm UI looks for it at this path. -->
<Configuration shutdownHook="disable">
  <Properties>
    <Property name="file">${sys:workers.artifacts}/${sys:storm.id}/${sys:worker.port}/${sys:logfile.name}</Property>
  </Properties>
  <Appenders>
    <RollingFile name="file" fileName="${file}" filePattern="${file}.%i.gz">
      <PatternLayout pattern="%d{ISO8601} %p %c{1} [%t] %m%n"/>
      <SizeBasedTriggeringPolicy size="20 MB"/>
      <DefaultRolloverStrategy max="5"/>
    </RollingFile>
  </Appenders>
  <Loggers>
    <Logger name="org.apache.storm.shade" level="warn"/>
    <Root level="info"><AppenderRef ref="file"/></Root>
  </Loggers>
</Configuration>
