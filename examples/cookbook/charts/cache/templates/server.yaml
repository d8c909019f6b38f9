apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {cache: {{ .Release.Name | quote }} }
  template:
    metadata:
      labels: {cache: {{ .Release.Name | quote }} }
    spec:
      containers:
        - name: server
          image: valkey/valkey:{{ .Chart.AppVersion }}
          args: [--maxmemory, {{ .Values.memory | quote }}, --requirepass, $(PASSWORD)]
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ .Release.Name | quote }}, key: password}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {cache: {{ .Release.Name | quote }} }
  ports:
    - port: 6379
