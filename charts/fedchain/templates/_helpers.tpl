{{- define "fedchain.name" -}}
{{ printf "%s-operator" .Release.Name }}
{{- end }}

{{/* For objects outside the release's namespace, where two releases could share a name. */}}
{{- define "fedchain.globalName" -}}
{{ printf "%s:%s-operator" .Release.Namespace .Release.Name }}
{{- end }}

{{- define "fedchain.selector" -}}
app.kubernetes.io/name: fedchain
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: operator
{{- end }}

{{- define "fedchain.image" -}}
{{- $registry := required "set image.registry to the REGISTRY that you gave to make images" .root.Values.image.registry -}}
{{ printf "%s/fedchain-%s:%s" (trimSuffix "/" $registry) .name (toString (.root.Values.image.tag | default .root.Chart.AppVersion)) }}
{{- end }}

{{- define "fedchain.namespacedRules" -}}
- apiGroups: [fedchain.io]
  resources: [consortia, meczones, hospitalclients, trainingtasks]
  verbs: [get, list, watch]
- apiGroups: [fedchain.io]
  resources: [consortia/status, meczones/status, hospitalclients/status, trainingtasks/status]
  verbs: [patch]
# No delete: the operator cannot remove a ledger, a model or a record of privacy spend.
- apiGroups: [""]
  resources: [persistentvolumeclaims, secrets]
  verbs: [list, watch, create, patch]
- apiGroups: [""]
  resources: [services]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [apps]
  resources: [deployments, statefulsets]
  verbs: [list, watch, create, patch]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- end }}

{{- define "fedchain.subjects" -}}
- kind: ServiceAccount
  name: {{ include "fedchain.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
{{- end }}
