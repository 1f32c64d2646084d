{{- if .Values.networkPolicies.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "fedchain.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  podSelector:
    matchLabels:
      {{- include "fedchain.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  {{- with .Values.networkPolicies.watchers }}
  ingress:
    - {from: {{ toJson . }}, ports: [{port: metrics}]}
  {{- end }}
{{- end }}
