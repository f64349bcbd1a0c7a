# MongoDB for Stormsift. The address, port and data folder are given on the command line.
security:
  authorization: enabled
storage:
  wiredTiger:
    engineConfig:
      cacheSizeGB: 0.5  # the default is half of the machine's memory
systemLog:
  quiet: true
setParameter:
  diagnosticDataCollectionEnabled: false
