"""Write tables, predictions and reports as SecretFlow's DistData."""
