"""Data: presets, their OpenAPI documents, ready-made witness routes and written scenarios."""
