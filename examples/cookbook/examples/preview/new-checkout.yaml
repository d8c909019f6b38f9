apiVersion: example.com/v1
kind: Preview
metadata: {name: new-checkout}
spec:
  image: registry.example.com/shop:new-checkout
  lifetime: 8h
