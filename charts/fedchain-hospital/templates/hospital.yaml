{{- $registry := required "set image.registry to where fedchain-trainer is" .Values.image.registry | trimSuffix "/" }}
{{- $labels := dict "app.kubernetes.io/name" "fedchain-hospital" "app.kubernetes.io/instance" .Release.Name }}
{{- $_ := required "set policy.datasets" .Values.policy.datasets }}
{{- $name := .Release.Name | quote }}
{{- $mounts := list (dict "name" "state" "mountPath" "/state") (dict "name" "tmp" "mountPath" "/tmp") (dict "name" "policy" "mountPath" "/policy") }}
{{- range $number, $claim := .Values.dataClaims }}
{{- $mounts = append $mounts (dict "name" (printf "data-%d" $number) "mountPath" (printf "/data/%s" $claim) "readOnly" true) }}
{{- end }}
{{- $env := prepend .Values.env (dict "name" "FEDCHAIN_STATE" "value" "/state") }}
{{- $container := dict
  "image" (printf "%s/fedchain-trainer:%s" $registry (toString (.Values.image.tag | default .Chart.AppVersion)))
  "imagePullPolicy" .Values.image.pullPolicy
  "resources" .Values.resources
  "volumeMounts" $mounts
  "terminationMessagePolicy" "FallbackToLogsOnError"
  "securityContext" (dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL"))) }}
{{- $token := dict "name" "FEDCHAIN_TOKEN" "valueFrom" (dict "secretKeyRef" (dict "name" .Values.tokenSecret "key" "token" "optional" true)) }}
{{- /* Once it has joined, a token that is gone or spent must not keep it from starting. */}}
{{- $join := list "sh" "-c" "fedchain hospital join || test -e /state/membership.json" }}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}}
data:
  policy.yaml: {{ toJson .Values.policy | toJson }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ printf "%s-state" .Release.Name | quote }}
  labels: {{ toJson $labels }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ .Values.storage.size | quote }}}}
  {{- with .Values.storage.storageClassName }}
  storageClassName: {{ . | quote }}
  {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: {{ $name }}}
spec:
  podSelector: {matchLabels: {{ toJson $labels }}}
  policyTypes: [Ingress]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}, labels: {{ toJson $labels }}}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {{ toJson $labels }}}
  template:
    metadata:
      labels: {{ toJson $labels }}
      # A stricter policy must not wait for the kubelet.
      annotations: {fedchain.io/policy: {{ toJson .Values.policy | sha256sum | quote }}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # It is safe to end at any moment, but misses a SIGTERM that comes while it starts.
      terminationGracePeriodSeconds: 3
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext: {{ merge (dict "runAsNonRoot" true "fsGroupChangePolicy" "OnRootMismatch" "seccompProfile" (dict "type" "RuntimeDefault")) .Values.securityContext | toJson }}
      initContainers:
        - {{ merge (dict "name" "join" "command" $join "env" (append $env $token)) $container | toJson }}
      containers:
        - {{ merge (dict "name" "hospital" "command" (list "fedchain" "hospital" "serve" "/policy/policy.yaml") "env" $env) $container | toJson }}
      volumes:
        - {name: state, persistentVolumeClaim: {claimName: {{ printf "%s-state" .Release.Name | quote }}}}
        - {name: tmp, emptyDir: {}}
        - {name: policy, configMap: {name: {{ $name }}}}
        {{- range $number, $claim := .Values.dataClaims }}
        - {name: data-{{ $number }}, persistentVolumeClaim: {claimName: {{ $claim | quote }}, readOnly: true}}
        {{- end }}
