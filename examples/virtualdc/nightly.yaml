# Both bootstrap jobs, on their main branches.
apiVersion: nyamber.cybozu.io/v1beta1
kind: VirtualDC
metadata: {name: nightly, namespace: team-a}
