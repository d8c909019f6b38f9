# A batch of three jobs, a sidecar that serves their output, and a database in a Pod of its own.
apiVersion: flux-framework.org/v1alpha2
kind: MiniCluster
metadata:
  name: sweep
spec:
  size: 2
  logging: {quiet: true}
  containers:
    - image: ubuntu:noble
      runFlux: true
      batch: true
      logs: /results
      command: |
        factor 1001
        factor 10001
        factor 100001
      commands:
        post: cat /results/job-*.out
      volumes:
        results: {path: /results}
    - name: sweep-results
      image: nginx
      noWrapEntrypoint: true
      ports: [80]
      volumes:
        results: {path: /usr/share/nginx/html, readOnly: true}
  services:
    - name: db
      image: redis
      ports: [6379]
