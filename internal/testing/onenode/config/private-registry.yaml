version: 0.1
log: {level: warn}
storage: {filesystem: {rootdirectory: /var/lib/private-registry}}
http: {addr: "127.0.0.1:5000"}
auth: {htpasswd: {realm: private, path: /run/node/htpasswd}}
