apiVersion: example.com/v1
kind: Cache
metadata: {name: sessions}
spec: {memory: 256mb}
