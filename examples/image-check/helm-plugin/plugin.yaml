# Makes "kubesweep image-check rewrite" a post-renderer for Helm 4. kubesweep must be on the PATH.
apiVersion: v1
type: postrenderer/v1
name: image-check
version: 1.0.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: kubesweep
      args: [image-check, rewrite]
