version: 0.1
log: {level: warn}
storage: {filesystem: {rootdirectory: /var/lib/open-registry}}
http: {addr: "127.0.0.1:5001"}
