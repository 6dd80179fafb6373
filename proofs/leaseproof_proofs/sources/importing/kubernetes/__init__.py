"""Reads client-go's leader-election settings from Kubernetes manifests."""
