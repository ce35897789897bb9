apiVersion: v2
name: kubesweep
description: Runs a kubesweep rules file on a schedule.
version: 0.1.0
kubeVersion: ">=1.25.0-0"
