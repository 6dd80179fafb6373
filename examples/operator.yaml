# An operator whose timings were shortened for a quick failover. client-go accepts them.
#   leaseproof import examples/operator.yaml > leaseproof.toml && leaseproof check
apiVersion: v1
kind: ServiceAccount
metadata:
  name: backup-operator
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: backup-operator
spec:
  replicas: 2
  selector:
    matchLabels: {app: backup-operator}
  template:
    metadata:
      labels: {app: backup-operator}
    spec:
      serviceAccountName: backup-operator
      containers:
        - name: manager
          image: registry.example/backup-operator:1.4.0
          args:
            - --leader-elect
            - --leader-elect-lease-duration=9s
            - --leader-elect-renew-deadline=8s
            - --leader-elect-retry-period=4s
