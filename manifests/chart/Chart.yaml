apiVersion: v2
name: howdah
description: The operator of Howdah, highly available PostgreSQL
version: 0.1.0
# The -0 admits versions with a vendor's suffix.
kubeVersion: ">=1.32.0-0"
