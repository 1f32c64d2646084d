apiVersion: v2
name: fedchain
description: Hospitals train one diagnostic model without sharing patient data.
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
