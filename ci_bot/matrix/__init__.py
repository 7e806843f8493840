"""From `arch_matrix.yaml` to fingerprinted jobs: `schema`, then `cells`, then `jobs`, then `fingerprint`."""
