image:
  # Where `make images REGISTRY=...` pushed the two images.
  registry: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# The defaults for a Consortium's Fabric network and IPFS swarm.
fabric:
  peerImage: docker.io/hyperledger/fabric-peer:3.1.4
  ordererImage: docker.io/hyperledger/fabric-orderer:3.1.4
ipfs:
  image: docker.io/ipfs/kubo:v0.40.1

# As in a Pod: [{name: ...}]. Each must also exist in every namespace that holds a Consortium.
imagePullSecrets: []

# Confines the operator, and its access, to these namespaces. Empty means all.
watchNamespaces: []

crds:
  # Upgrades them too, and never removes them. Only one release in a cluster may.
  install: true

networkPolicies:
  # The operator writes them in each Consortium's namespace.
  enabled: true
  # Who may read the metrics, and who may reach the audit API: each as a NetworkPolicy's `from`.
  watchers:
    - namespaceSelector: {}
      podSelector: {matchLabels: {app.kubernetes.io/name: prometheus}}
  auditors: []

monitoring:
  # Dashboards and, where the Prometheus operator is installed, ServiceMonitors and alerts.
  enabled: true
  # Opens the Fabric nodes' operations port, where whoever reaches it can also set their log level. Restarts them.
  fabric: false
  # Whatever your Prometheus selects its ServiceMonitors and rules by, such as {release: prometheus}.
  labels: {}
  # The coordinator forgets a task a minute after its end, so keep this well under that.
  interval: 15s
  # Where Grafana looks for dashboards. Default: the release's namespace.
  dashboardNamespace: ""

# For the operator's own Pod. Every other Pod is set on its resource.
resources:
  requests: {cpu: 50m, memory: 128Mi}
nodeSelector: {}
tolerations: []
priorityClassName: ""
