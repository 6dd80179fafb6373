"""client-go's leader election, as in `tools/leaderelection` of v0.34 (Kubernetes 1.34)."""
