"""OpenAPI documents: loading them, checking replies, generating requests and drafting files."""
