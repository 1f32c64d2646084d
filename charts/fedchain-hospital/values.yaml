image:
  # Where fedchain-trainer is.
  registry: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# A Secret whose `token` is the last word of the invitation. It can go once the hospital has joined.
# To join again, put a new one there and restart the Pod.
tokenSecret: invitation

# The policy file's content.
policy: {}

# Each is mounted read-only at /data/NAME.
dataClaims: []

# As in a container, such as [{name: https_proxy, value: "http://proxy.example.org:3128"}].
env: []

# The key and the privacy spend. The claim outlives the release.
storage:
  size: 5Gi
  storageClassName: ""

securityContext: {runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532}
resources:
  requests: {cpu: 100m, memory: 512Mi}
nodeSelector: {}
tolerations: []
