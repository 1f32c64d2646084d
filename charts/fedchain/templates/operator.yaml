{{- $image := include "fedchain.image" (dict "root" . "name" "operator") }}
{{- $settings := dict
  "operatorImage" $image
  "trainerImage" (include "fedchain.image" (dict "root" . "name" "trainer"))
  "peerImage" .Values.fabric.peerImage
  "ordererImage" .Values.fabric.ordererImage
  "ipfsImage" .Values.ipfs.image
  "imagePullPolicy" .Values.image.pullPolicy
  "imagePullSecrets" .Values.imagePullSecrets
  "fabricMetrics" .Values.monitoring.fabric
  "watchNamespaces" .Values.watchNamespaces }}
{{- if .Values.networkPolicies.enabled }}
{{- $operator := dict
  "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" .Release.Namespace))
  "podSelector" (dict "matchLabels" (include "fedchain.selector" . | fromYaml)) }}
{{- $_ := set $settings "isolation" (set (omit .Values.networkPolicies "enabled") "operator" (list $operator)) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "fedchain.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fedchain.selector" . | nindent 4 }}
    app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
spec:
  # Training goes on without the operator, so one replica is enough, and two must never run at once.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "fedchain.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "fedchain.selector" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "fedchain.name" . | quote }}
      enableServiceLinks: false
      # It is safe to end at any moment, but misses a SIGTERM that comes while it starts.
      terminationGracePeriodSeconds: 3
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: {{ $image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy | quote }}
          command: [fedchain]
          args: [serve, operator, {{ toJson $settings | toJson }}]
          ports:
            - {name: health, containerPort: 8080}
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory}}
