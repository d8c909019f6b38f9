apiVersion: nyamber.cybozu.io/v1beta1
kind: VirtualDC
metadata: {name: smoke-test, namespace: team-b}
spec:
  necoBranch: release
  skipNecoApps: true
  command: [/scripts/smoke-test, --quick]
