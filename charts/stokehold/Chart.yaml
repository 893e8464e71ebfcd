apiVersion: v2
name: stokehold
description: A cluster manager that runs Spark-style applications as pods
type: application
version: 0.1.0
appVersion: 0.1.0
# From 1.30 a service account's token names its pod's node, which is how an agent proves who it is.
kubeVersion: ">=1.30.0-0"
