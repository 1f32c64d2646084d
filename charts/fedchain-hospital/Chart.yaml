apiVersion: v2
name: fedchain-hospital
description: One hospital of a FedChain consortium, in a cluster of its own.
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
