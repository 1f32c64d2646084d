apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "fedchain.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "fedchain.globalName" . | quote }}
rules:
  # To say why a claim is unbound, and whether its data would survive the namespace.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  {{- if not .Values.watchNamespaces }}
  {{- include "fedchain.namespacedRules" . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "fedchain.globalName" . | quote }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "fedchain.globalName" . | quote }}
subjects:
  {{- include "fedchain.subjects" . | nindent 2 }}
{{- range .Values.watchNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "fedchain.globalName" $ | quote }}
  namespace: {{ . | quote }}
rules:
  {{- include "fedchain.namespacedRules" $ | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "fedchain.globalName" $ | quote }}
  namespace: {{ . | quote }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "fedchain.globalName" $ | quote }}
subjects:
  {{- include "fedchain.subjects" $ | nindent 2 }}
{{- end }}
