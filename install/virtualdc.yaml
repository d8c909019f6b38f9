# For a new cluster only: on one that runs VirtualDCs already, this would overwrite the pod template.
apiVersion: v1
kind: Namespace
metadata: {name: nyamber}
---
apiVersion: v1
kind: Namespace
metadata: {name: nyamber-runner}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: nyamber-pod-template, namespace: nyamber}
data:
  # Name your runner image here, and put neco-bootstrap and neco-apps-bootstrap in the ConfigMap nyamber-runner/scripts.
  pod-template: |
    apiVersion: v1
    kind: Pod
    spec:
      automountServiceAccountToken: false
      containers:
        - name: runner
          image: registry.example.com/nyamber-runner:latest
          command: [/entrypoint]
          ports:
            - {name: status, containerPort: 8080}
          volumeMounts:
            - {name: scripts, mountPath: /scripts, readOnly: true}
      volumes:
        - name: scripts
          configMap: {name: scripts, defaultMode: 0555}
