{{- if .Values.monitoring.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "fedchain.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fedchain.selector" . | nindent 4 }}
spec:
  selector:
    {{- include "fedchain.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9464}
{{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-dashboard-%s" $.Release.Name (base $path | trimSuffix ".json") | quote }}
  namespace: {{ $.Values.monitoring.dashboardNamespace | default $.Release.Namespace | quote }}
  labels: {grafana_dashboard: "1"}
data:
  {{ printf "fedchain-%s" (base $path) }}: {{ $.Files.Get $path | toJson }}
{{- end }}
{{- if .Capabilities.APIVersions.Has "monitoring.coreos.com/v1" }}
{{- $ours := dict "app.kubernetes.io/managed-by" "fedchain" }}
{{- $watched := ternary (dict "matchNames" .Values.watchNamespaces) (dict "any" true) (not (empty .Values.watchNamespaces)) }}
{{- $monitors := list
  (list "operator" (include "fedchain.selector" . | fromYaml) (dict "matchNames" (list .Release.Namespace)) "metrics" "/metrics")
  (list "hub" $ours $watched "metrics" "/metrics")
  (list "ipfs" (merge (dict "app.kubernetes.io/component" "ipfs") $ours) $watched "api" "/debug/metrics/prometheus") }}
{{- range $monitors }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ printf "%s-%s" $.Release.Name (index . 0) | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ toJson $.Values.monitoring.labels }}
spec:
  selector: {matchLabels: {{ toJson (index . 1) }}}
  namespaceSelector: {{ toJson (index . 2) }}
  endpoints:
    - port: {{ index . 3 }}
      path: {{ index . 4 }}
      interval: {{ $.Values.monitoring.interval | quote }}
      # The operator's figures name the namespace that they are about.
      honorLabels: {{ eq (index . 0) "operator" }}
      relabelings:
        - {sourceLabels: [__meta_kubernetes_service_label_app_kubernetes_io_component], targetLabel: fedchain_component}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson .Values.monitoring.labels }}
spec:
  {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
{{- end }}
