"""Read SecretFlow's DistData: a public description in JSON, and pointers to parties' files."""
