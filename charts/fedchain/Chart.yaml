apiVersion: v2
name: fedchain
description: Hospitals train one diagnostic model without sharing patient data.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
