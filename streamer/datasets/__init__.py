"""Many recordings at once: tables, manifests and folders."""
