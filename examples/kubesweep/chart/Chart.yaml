apiVersion: v2
name: kubesweep
description: Runs a kubesweep rules file on a schedule, or continuously.
version: 0.2.0
kubeVersion: ">=1.25.0-0"
