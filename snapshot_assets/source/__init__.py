"""The bucket or folder that holds a release: manifests, listings and transfers."""
