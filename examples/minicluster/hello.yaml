# Two pods that can grow to four: kubectl scale minicluster/hello --replicas 4
apiVersion: flux-framework.org/v1alpha2
kind: MiniCluster
metadata:
  name: hello
spec:
  size: 2
  maxSize: 4
  tasks: 2
  containers:
    - image: ubuntu:noble
      command: hostname
