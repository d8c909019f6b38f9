apiVersion: example.com/v1
kind: Shop
metadata: {name: amsterdam, labels: {ring: canary}}
spec: {}
---
apiVersion: example.com/v1
kind: Shop
metadata: {name: berlin}
spec: {}
---
apiVersion: example.com/v1
kind: Shop
metadata: {name: dublin}
spec: {}
---
apiVersion: example.com/v1
kind: Shop
metadata: {name: lisbon}
spec: {}
---
apiVersion: example.com/v1
kind: Shop
metadata: {name: paris}
spec: {}
