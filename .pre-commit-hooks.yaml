- id: leaseproof
  name: leaseproof check
  description: Fails unless the lease timings are safe under their assumptions.
  entry: leaseproof check
  language: python
  language_version: python3.15
  files: ^leaseproof\.toml$
  pass_filenames: false
