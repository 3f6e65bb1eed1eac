"""`learn`: from working requests to a target file, by trying them and watching both sides."""
