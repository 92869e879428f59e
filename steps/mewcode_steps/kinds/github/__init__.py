"""The `github` kind, which reads. Writing is `publish`."""
