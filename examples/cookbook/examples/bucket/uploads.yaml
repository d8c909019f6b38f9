apiVersion: example.com/v1
kind: Bucket
metadata: {name: uploads}
spec:
  credentials: aws
  # Nothing runs under `operule dev`; this tells its simulated node that the pods succeed.
  podAnnotations: {sandbox.operule.dev/exit-code: "0"}
