apiVersion: example.com/v1
kind: Subnet
metadata: {name: office}
spec: {cidr: 10.1.0.0/23}
