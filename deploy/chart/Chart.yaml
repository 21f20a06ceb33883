apiVersion: v2
name: motelet
description: An edge gateway that makes MQTT devices Kubernetes nodes
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: '>=1.31.0-0'
