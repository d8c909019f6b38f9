apiVersion: example.com/v1
kind: Website
metadata: {name: hello}
spec:
  image: nginx:1.29
